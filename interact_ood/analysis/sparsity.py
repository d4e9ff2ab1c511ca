"""Whether a few dividends explain the game, and the three conditions under which Ren et al. prove that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from ..attribution.explanation import Explanation
from ..attribution.summary import CONSTANT
from ..interactions import coalition_orders, high_orders, mean_by_order, order_share, subset_sums
from ..reports.intervals import Estimate, mean_interval
from ..reports.marks import draw_curve, order_axis
from ..reports.report import Report
from ..reports.style import COLOURS, add_legend
from ..reports.table import Table, cell_text, table_columns
from ..reports.wording import Caution
from ..support.errors import InputError, spell
from ..support.text import counted
from .sources.opening import Source, Which, explanations, noise_floor_of
from .statistics.averages import NOISE_FLOORS
from .statistics.statistic import FRACTION, within

_CURVE_POINTS = 256
_FEW = 0.1  # of all dividends
_SMALL_ERROR = 0.5  # standard deviations of the reward, which leaves a quarter of its variance unexplained


@dataclass(frozen=True)
class _Sparsity:
    """How sparse the dividends of one image are.

    Attributes:
        numbers: By their names in the table of means.
        sorted_strength: The size of the dividend at each of `_ranks`, over that of the largest.
        top_errors: The error of rewards that are rebuilt from each of `_top_counts` of the largest dividends.
        reward_by_size: The mean reward of the coalitions of each size.
    """

    numbers: dict[str, float]
    sorted_strength: np.ndarray
    top_errors: np.ndarray
    reward_by_size: np.ndarray


def sparsity(source: Source, *, threshold: float = 0.05, image: Which = None) -> Report:
    """Test whether a few interactions explain a game: how many are strong, and how well those rebuild its rewards.

    The answer is yes if the strong ones are under a tenth of all dividends, and rebuild the rewards with an error under
    half their standard deviation. Over several images, the whole 95% interval of each mean must be on that side. The
    tables call the strong dividends "salient".

    The three conditions for sparsity in the supplement of Cheng, Jiang and Li get a measure each: the part of all
    |I(S)| above order 0.75n (ideally 0), the part of single added players that raise the reward (ideally 1), and the
    range of the mean reward over the sizes of coalitions.

    Args:
        source: A run, its file, or one explanation.
        threshold: A dividend is strong if it is at least this fraction of its image's largest, and over ten times
            the noise floor of its order.
        image: Only the image at this place of the run, or with this name; by default the mean over all.
    """
    if not 0 < threshold <= 1:
        raise InputError(f"{spell('threshold')} must be above 0 and at most 1, not {threshold:g}.", setting="threshold")
    contents = explanations(source, image)
    floor = noise_floor_of(source)
    n_players = len(floor) - 1
    measured = []
    n_constant = 0
    for explanation in contents.explanations:
        if _above_rounding(explanation, floor).any():
            measured.append(_measure(explanation, threshold, floor))
        else:
            n_constant += 1
    counts = {"n_players": n_players, "n_images": len(measured), "constant_images": n_constant}
    facts = contents.facts | counts | {"threshold": threshold}
    if not measured:
        return Report("sparsity", [CONSTANT], {}, contents.notes, facts)

    notes = [
        *contents.notes,
        Caution("Brackets are 95% t intervals over images." if len(measured) > 1 else "One image gives no interval."),
        "An error is the root mean square over all coalitions, in standard deviations of the reward. The reward with "
        "all patches masked is always kept. Keeping more interactions can raise the error, because large ones cancel "
        "against smaller ones that are still left out.",
        "The supplement (section A) states the three conditions in words. Their measures and all limits are ours.",
    ]
    if n_constant:
        notes.append(Caution(f"This leaves out {counted(n_constant, 'image')} on which the reward is constant."))
    means = _means_table(measured, n_players)
    return Report(
        "sparsity",
        _answer(means, n_players, threshold),
        {"measures": means} | _curve_tables(measured, n_players),
        notes,
        facts,
        panels=[_draw_sorted_strength, _draw_rebuilding, _draw_reward_by_size],
        main_panels=2,
    )


def _ranks(n_players: int) -> np.ndarray:
    return np.unique(np.geomspace(1, 2**n_players - 1, _CURVE_POINTS).round().astype(int))


def _top_counts(n_players: int) -> list[int]:
    powers = {2**power for power in range(n_players)}
    return sorted(powers | {2**n_players - 1})


def _above_rounding(explanation: Explanation, floor: np.ndarray) -> np.ndarray:
    """Return whether each dividend is too large to be rounding. That of the empty set is no interaction."""
    is_real = np.abs(explanation.dividends) > NOISE_FLOORS * floor[coalition_orders(explanation.n_players)]
    is_real[0] = False
    return is_real


def _monotone_share(values: np.ndarray, n_players: int) -> float:
    """Return the part of all ways to add one player to a coalition that raise the reward."""
    steps = (np.diff(values.reshape(-1, 2, 1 << player), axis=1) for player in range(n_players))
    return float(np.mean([(step > 0).mean() for step in steps]))


def _rebuilding_error(explanation: Explanation, kept: np.ndarray) -> float:
    """Return the RMS error of rewards rebuilt from v(empty) and some dividends, in standard deviations of v."""
    dividends = np.zeros_like(explanation.dividends)
    dividends[0] = explanation.dividends[0]
    dividends[kept] = explanation.dividends[kept]
    errors = subset_sums(dividends) - explanation.values
    return float(np.sqrt(np.mean(errors**2)) / explanation.values.std())


def _measure(explanation: Explanation, threshold: float, floor: np.ndarray) -> _Sparsity:
    n_players = explanation.n_players
    sizes = np.abs(explanation.dividends)
    ranked = np.argsort(-sizes[1:], kind="stable") + 1
    real = ranked[_above_rounding(explanation, floor)[ranked]]
    salient = real[sizes[real] >= threshold * sizes[real[0]]]
    reward_by_size = mean_by_order(explanation.values)
    numbers = {
        "salient": len(salient),
        "salient_order": coalition_orders(n_players)[salient].mean(),
        "salient_error": _rebuilding_error(explanation, salient),
        "high_mass": order_share(explanation.summed_strength())[high_orders(n_players)].sum(),
        "monotone": _monotone_share(explanation.values, n_players),
        "range": np.ptp(reward_by_size),
    }
    sorted_strength = sizes[ranked[_ranks(n_players) - 1]] / sizes[ranked[0]]
    top_errors = np.array([_rebuilding_error(explanation, ranked[:count]) for count in _top_counts(n_players)])
    return _Sparsity(numbers, sorted_strength, top_errors, reward_by_size)


def _means_table(measured: Sequence[_Sparsity], n_players: int) -> Table:
    n_dividends = 2**n_players - 1
    first_high = high_orders(n_players)[0]
    meanings_and_bounds = {
        "salient": (f"strong interactions, of {n_dividends:,}", (1, n_dividends)),
        "salient_order": ("their mean number of patches", (1, n_players)),
        "salient_error": ("error of the rewards rebuilt from them, in standard deviations", (0, np.inf)),
        "high_mass": (
            f"condition 1: part of the interactions' summed size in groups of {first_high} or more (ideally 0)",
            FRACTION,
        ),
        "monotone": ("condition 2: how often showing one more patch raises the reward (ideally 1)", FRACTION),
        "range": ("condition 3: range of the mean reward over the number of patches shown", (0, np.inf)),
    }
    rows = []
    for name, (meaning, bounds) in meanings_and_bounds.items():
        mean = mean_interval(np.array([image.numbers[name] for image in measured]))
        rows.append({"measure": name, "meaning": meaning, "mean": within(mean, bounds)})
    title = "Means over the images. Under the three conditions, theory says that a few interactions are enough"
    return Table(title, table_columns(meaning=("measure", ""), mean=".4g"), rows)


def _quartile_rows(key: str, points: Sequence[int], curves: list[np.ndarray]) -> list[dict[str, float]]:
    """Return the median and quartiles of the images' curves at each point."""
    quartiles = np.quantile(curves, [0.5, 0.25, 0.75], axis=0).T.tolist()
    return [
        {key: point, "median": median, "lower_quartile": lower, "upper_quartile": upper}
        for point, (median, lower, upper) in zip(points, quartiles, strict=True)
    ]


def _curve_tables(measured: Sequence[_Sparsity], n_players: int) -> dict[str, Table]:
    errors = _quartile_rows("k", _top_counts(n_players), [image.top_errors for image in measured])
    strengths = _quartile_rows("rank", _ranks(n_players).tolist(), [image.sorted_strength for image in measured])
    rewards = _quartile_rows("size", range(n_players + 1), [image.reward_by_size for image in measured])
    shown = table_columns(k="d", median=("median error", ".3g"), lower_quartile=".3g", upper_quartile=".3g")
    return {
        "top_k": Table("Rebuilding all rewards from the k strongest interactions", shown, errors),
        "curve": Table("Sorted strengths", {}, strengths),
        "sizes": Table("Mean reward by coalition size", {}, rewards),
    }


def _side(estimate: Estimate, limit: float) -> int:
    """Return 1 if an interval lies above a limit, -1 if below, and otherwise 0. One image's value is exact."""
    low = estimate.value if estimate.low is None else estimate.low
    high = estimate.value if estimate.high is None else estimate.high
    return int(low > limit) - int(high < limit)


def _conclusion(n_salient: Estimate, error: Estimate, n_dividends: int) -> str:
    count_side = _side(n_salient, _FEW * n_dividends)
    error_side = _side(error, _SMALL_ERROR)
    if count_side < 0 and error_side < 0:
        return "The interactions are sparse: the few strong ones explain most of the model's output."
    if count_side < 0 and error_side > 0:
        return "Few interactions are strong, but they do not explain the model's output: the weak ones matter too."
    if count_side > 0 and error_side > 0:
        return "The interactions are not sparse: many are strong, and even those do not explain the model's output."
    if count_side > 0:
        return "The interactions are not sparse: many of them are strong."
    if error_side > 0:
        return "The strong interactions do not explain the model's output: the weak ones matter too."
    return "These images cannot tell whether a few strong interactions explain the model's output."


def _answer(means: Table, n_players: int, threshold: float) -> list[str]:
    (n_salient,) = means.where(measure="salient")["mean"]
    (error,) = means.where(measure="salient_error")["mean"]
    n_dividends = 2**n_players - 1
    subject = "This image" if error.low is None else "On average, an image"
    remark = " That is worse than always guessing the mean." if _side(error, 1) > 0 else ""
    evidence = (
        "An interaction is an effect that appears only when a whole group of patches is shown. "
        f"{subject} has {cell_text(n_salient, '.0f')} strong interactions among its {n_dividends:,}. Strong means at "
        f"least {100 * threshold:g}% of the strongest. Rebuilding the output for every set of patches from those alone "
        f"gives an error of {cell_text(error, '.0%')} of the output's standard deviation.{remark}"
    )
    rule = (
        f"Here, few means under {_FEW:.0%} of all interactions, "
        f"and they explain the output if the error is under {_SMALL_ERROR:.0%}."
    )
    return [_conclusion(n_salient, error, n_dividends), evidence, rule]


def _draw_quartiles(table: Table, key: str, ax: Axes, marker: str = "o") -> None:
    estimates = [Estimate(row["median"], row["lower_quartile"], row["upper_quartile"]) for row in table.rows]
    line = draw_curve(ax, table[key], estimates, color=COLOURS[0], marker=marker)
    if table["lower_quartile"] != table["upper_quartile"]:
        add_legend(ax, {"median and quartiles of images": line})


def _draw_sorted_strength(report: Report, ax: Axes) -> None:
    threshold = report.facts["threshold"]
    _draw_quartiles(report["curve"], "rank", ax, marker="")
    ax.axhline(threshold, color="0.3", linestyle=":")
    ax.annotate("strong above", (1, threshold), (0, 3), textcoords="offset points", fontsize="small")
    ax.set(xscale="log", xlabel="rank, strongest first", ylabel="strength (the strongest is 1)")
    ax.set(ylim=(0, 1.05), title="Interactions by strength")


def _draw_rebuilding(report: Report, ax: Axes) -> None:
    _draw_quartiles(report["top_k"], "k", ax)
    ax.axhline(1, color="0.3", linestyle=":")
    ax.annotate(
        "guessing the mean", (1, 1), (0, 3), ax.get_yaxis_transform(), "offset points", ha="right", fontsize="small"
    )
    ax.set(xscale="log", xlabel="strongest interactions kept", ylabel="error, in standard deviations")
    ax.set(ylim=(0, max(1.2, ax.get_ylim()[1])), title="Rebuilding the output")


def _draw_reward_by_size(report: Report, ax: Axes) -> None:
    _draw_quartiles(report["sizes"], "size", ax)
    order_axis(ax, report.facts["n_players"], "patches shown", 0)
    ax.set(ylabel="mean reward", title="Reward by the number of patches")
