"""Whether a few dividends explain the game, and the three conditions under which Ren et al. prove that."""

import numpy as np
from matplotlib.axes import Axes

from ..attribution.explanation import Explanation
from ..attribution.summary import CONSTANT
from ..interactions import coalition_orders, high_orders, mean_by_order, order_share, subset_sums
from ..reports.intervals import Estimate, mean_interval
from ..reports.marks import curve, order_axis
from ..reports.report import Report
from ..reports.style import COLOURS, legend
from ..reports.table import Table, cell_text, show
from ..reports.wording import Caution
from ..support.errors import InputError
from .sources import Source, Which, explanations, noise_floor_of
from .verdicts import NOISE_FLOORS

_CURVE_POINTS = 256


def _monotone_share(values: np.ndarray, n_players: int) -> float:
    """Of all ways to add one player to a coalition, the part that raises the reward."""
    steps = (np.diff(values.reshape(-1, 2, 1 << player), axis=1) for player in range(n_players))
    return float(np.mean([(step > 0).mean() for step in steps]))


def _rebuilding_error(result: Explanation, kept: np.ndarray) -> float:
    """The RMS error of rewards rebuilt from v(empty) and some dividends, in standard deviations of v."""
    dividends = np.zeros_like(result.dividends)
    dividends[0], dividends[kept] = result.dividends[0], result.dividends[kept]
    return float(np.sqrt(np.mean((subset_sums(dividends) - result.values) ** 2)) / result.values.std())


def _above_rounding(result: Explanation, floor: np.ndarray) -> np.ndarray:
    """Whether each dividend is too large to be rounding. That of the empty set is no interaction, and is left out."""
    real = np.abs(result.dividends) > NOISE_FLOORS * floor[coalition_orders(result.n_players)]
    real[0] = False
    return real


def _measure(result: Explanation, threshold: float, floor: np.ndarray) -> dict[str, np.ndarray]:
    n_players, sizes = result.n_players, np.abs(result.dividends)
    ranked = np.argsort(-sizes[1:], kind="stable") + 1
    relative = sizes[ranked] / sizes[ranked[0]]
    real = ranked[_above_rounding(result, floor)[ranked]]
    salient = real[sizes[real] >= threshold * sizes[real[0]]]
    by_size = mean_by_order(result.values)
    measures = {
        "salient": len(salient),
        "salient_order": coalition_orders(n_players)[salient].mean(),
        "salient_error": _rebuilding_error(result, salient),
        "high_mass": order_share(result.summed_strength())[high_orders(n_players)].sum(),
        "monotone": _monotone_share(result.values, n_players),
        "range": np.ptp(by_size),
        "by_size": by_size,
        "curve": relative[_ranks(n_players) - 1],
        "errors": [_rebuilding_error(result, ranked[:count]) for count in _counts(n_players)],
    }
    return {name: np.asarray(value) for name, value in measures.items()}


def _ranks(n_players: int) -> np.ndarray:
    return np.unique(np.geomspace(1, 2**n_players - 1, _CURVE_POINTS).round().astype(int))


def _counts(n_players: int) -> list[int]:
    return sorted({*(2**power for power in range(n_players)), 2**n_players - 1})


def sparsity(source: Source, *, threshold: float = 0.05, image: Which = None) -> Report:
    """Measure whether a few dividends explain the game: how many are salient, and how well the top k rebuild it.

    The three conditions for sparsity in the supplement of Cheng, Jiang and Li get a measure each: the part of all
    |I(S)| above order 0.75n (ideally 0), the part of single added players that raise the reward (ideally 1), and the
    range of the mean reward over the sizes of coalitions.

    Args:
        source: A run, its file, or one explanation.
        threshold: A dividend is salient if it is at least this fraction of its image's largest, and over ten times
            the noise floor of its order.
        image: Only the image at this place of the run, or with this name; by default the mean over all.
    """
    if not 0 < threshold <= 1:
        raise InputError(f"The threshold is a fraction above 0 and at most 1, not {threshold:g}.")
    results, about, used = explanations(source, image)
    floor = noise_floor_of(source)
    measured = []
    constant = 0
    for result in results:
        n_players = result.n_players
        if _above_rounding(result, floor).any():
            measured.append(_measure(result, threshold, floor))
        else:
            constant += 1
    facts = used | {
        "n_players": n_players,
        "n_images": len(measured),
        "constant_images": constant,
        "threshold": threshold,
    }
    if not measured:
        return Report("sparsity", [f"No dividend is salient. {CONSTANT}"], {}, about, facts)

    found = {name: np.array([one[name] for one in measured]) for name in measured[0]}
    total, first_high = 2**n_players - 1, high_orders(n_players)[0]
    meanings = {
        "salient": (f"salient dividends, of {total:,}", total),
        "salient_order": ("their mean order", n_players),
        "salient_error": ("error of the rewards rebuilt from them", np.inf),
        "high_mass": (f"condition 1: part of all |I(S)| at orders {first_high} and up (ideally 0)", 1),
        "monotone": ("condition 2: part of added players that raise the reward (ideally 1)", 1),
        "range": ("condition 3: range of the mean reward over coalition sizes", np.inf),
    }
    least = {"salient": 1, "salient_order": 1}
    means = {name: mean_interval(found[name]).clipped(least.get(name, 0), most) for name, (_, most) in meanings.items()}

    def quartiles(name: str, key: str, at: list[int]) -> list[dict[str, float]]:
        columns = np.quantile(found[name], [0.5, 0.25, 0.75], axis=0).T.tolist()
        return [
            {key: x, "median": q[0], "lower_quartile": q[1], "upper_quartile": q[2]}
            for x, q in zip(at, columns, strict=True)
        ]

    rows = [{"measure": name, "meaning": meaning, "mean": means[name]} for name, (meaning, _) in meanings.items()]
    spread = show(median=("median error", ".3g"), lower_quartile=".3g", upper_quartile=".3g")
    errors = quartiles("errors", "k", _counts(n_players))
    tables = {
        "measures": Table(
            "Means over images, with the three conditions under which few interactions provably suffice",
            show(meaning=("measure", ""), mean=".4g"),
            rows,
        ),
        "top_k": Table("Rebuilding all rewards from the top k", show(k="d") | spread, errors),
        "curve": Table("Sorted strengths", {}, quartiles("curve", "rank", _ranks(n_players).tolist())),
        "sizes": Table("Mean reward by coalition size", {}, quartiles("by_size", "size", list(range(n_players + 1)))),
    }
    error = means["salient_error"]
    clearly_worse = (error.value if error.low is None else error.low) > 1
    findings = [
        f"The largest {cell_text(means['salient'], '.0f')} of an image's {total:,} interactions reach "
        f"{100 * threshold:g}% of the strongest. They alone give back all rewards with an error of "
        f"{cell_text(error, '.0%')} of their standard deviation"
        + (", which is worse than guessing the mean." if clearly_worse else ".")
    ]
    notes = [
        *about,
        Caution("Brackets are 95% t intervals over images." if len(measured) > 1 else "One image gives no interval."),
        "Errors are RMS over all coalitions, in standard deviations of v; v(empty) is always kept. They can grow "
        "with k, because large dividends cancel against smaller ones that are still left out.",
        "The supplement (section A) states the three conditions in words. Their measures and the threshold are ours.",
    ]
    notes += [Caution(f"{constant} images with a constant reward are left out.")] if constant else []
    return Report(
        "sparsity", findings, tables, notes, facts, panels=[_sorted_strength, _rebuilding, _by_size], main_panels=2
    )


def _quartiles(table: Table, x: str, ax: Axes) -> None:
    estimates = [Estimate(row["median"], row["lower_quartile"], row["upper_quartile"]) for row in table.rows]
    line = curve(ax, table[x], estimates, color=COLOURS[0], marker="" if x == "rank" else "o")
    if table["lower_quartile"] != table["upper_quartile"]:
        legend(ax, {"median and quartiles of images": line})


def _sorted_strength(report: Report, ax: Axes) -> None:
    _quartiles(report["curve"], "rank", ax)
    ax.axhline(report.facts["threshold"], color="0.3", linestyle=":")
    ax.annotate("salient above", (1, report.facts["threshold"]), (0, 3), textcoords="offset points", fontsize="small")
    ax.set(xscale="log", xlabel="rank", ylabel="|I(S)| over the largest", ylim=(0, 1.05), title="Sorted strengths")


def _rebuilding(report: Report, ax: Axes) -> None:
    _quartiles(report["top_k"], "k", ax)
    ax.axhline(1, color="0.3", linestyle=":")
    ax.annotate(
        "guessing the mean", (1, 1), (0, 3), ax.get_yaxis_transform(), "offset points", ha="right", fontsize="small"
    )
    ax.set(
        xscale="log", xlabel="dividends kept", ylabel="error, in standard deviations", title="Rebuilding the rewards"
    )
    ax.set_ylim(0, max(1.2, ax.get_ylim()[1]))


def _by_size(report: Report, ax: Axes) -> None:
    _quartiles(report["sizes"], "size", ax)
    order_axis(ax, report.facts["n_players"], "players present", 0)
    ax.set(ylabel="mean v", title="Reward by coalition size")
