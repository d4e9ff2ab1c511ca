"""The illustrative example of Du, Sun and Li, with the paper's figures beside ours."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import COLOURS, legend
from ..reports.table import Table, show
from ..reports.wording import Caution
from .theory import ARMS, Theory, solve
from .theory_report import (
    ARM_NAMES,
    THEORY_NOTES,
    by_arm,
    checks_table,
    embedding_arrays,
    embedding_panels,
    theory_facts,
)
from .toy import LABELS, OOD_POINTS, PHI_L, PHI_U, Toy

CASES: dict[str, dict[str, Any]] = {
    "near OOD": {},
    "far OOD": {"scenario": "far"},
    "weaker classes": {"blocks": (0.7, 0.1, 0.65, 0.6)},
    "larger q": {"blocks": (0.8, 0.2, 0.75, 0.7)},
}
# case, quantity, its key, and the value in the paper's Figures 2 and 3 or Appendix E
_PUBLISHED = [
    ("near OOD", "norm of the graph", "id_norm", 1.20),
    ("weaker classes", "norm of the graph", "id_norm", 1.16),
    ("weaker classes", "norm of q", "q_norm", 7.30),
    ("larger q", "norm of q", "q_norm", 8.79),
    ("near OOD", "norm of the OOD block", "ood_norm", 60),
    ("far OOD", "norm of the OOD block", "ood_norm", 24),
    ("near OOD", "eigengap", "eigengap", 872),
    ("near OOD", "bound without labels", "bound_unlabeled", 0.09),
    ("near OOD", "bound with labels", "bound_labeled", 0),
    ("near OOD", "G", "gain", 0.09),
    ("far OOD", "bound without labels", "bound_unlabeled", 0),
    ("far OOD", "G", "gain", 0),
    ("weaker classes", "G", "gain", 0.14),
    ("larger q", "G", "gain", 0.16),
]
# Table 9: the OOD block's norm, G, and the paper's lower bound
_SWEEP = [(60, 0.09, 0.07), (72, 0.16, 0.12), (84, 0.21, 0.16), (96, 0.39, 0.37), (108, 0.40, 0.34), (120, 0.61, 0.56)]
_READINGS: dict[str, dict[str, Any]] = {
    "as written": {},
    "literal bounds": {"literal_bounds": True},
    "intercept": {"intercept": True},
    "normalised OOD block": {"normalise_ood": True},
    "intercept, normalised": {"intercept": True, "normalise_ood": True},
    "k = 3": {"k": 3},
    "tied to one class": {"one_class": True},
}
_PUBLISHED_COLUMNS = show("case", "quantity", paper="g", ours=".3g", reproduces="")
_READING_COLUMNS = show("reading", eigengap=".3g") | by_arm("error") | by_arm("bound")
_READING_COLUMNS |= show(gain=("G", "+.4f"), far_gain=("far G", "+.4f"))
_SWEEP_COLUMNS = show(ood_norm=("norm of the OOD block", "d"), paper_gain=("paper's G", ".2f"), gain=("our G", "+.4f"))
_SWEEP_COLUMNS |= show(paper_bound=("paper's bound", ".2f"), bound_over_c=("our bound / C", ".3g"))


def _solved(toy: Toy, k: int = 2, intercept: bool = False, normalise_ood: bool = False, **changes: Any) -> Theory:
    return solve(replace(toy, **changes).graph(), k, PHI_U, PHI_L, intercept, normalise_ood)


def _reproduces(ours: float | None, published: float) -> str:
    return "yes" if ours is not None and abs(ours - published) <= max(0.05 * published, 0.01) else "no"


def spectral_toy(
    *,
    k: int = 2,
    intercept: bool = False,
    normalise_ood: bool = False,
    one_class: bool = False,
    literal_bounds: bool = False,
    seed: int = 0,
) -> Report:
    """Recompute the example in Appendix F of Du, Sun and Li (2024), with their defaults: Figures 2 and 3, Table 9.

    Args:
        k, intercept, normalise_ood: As for `spectral_theory`.
        one_class: Tie the OOD points to one class rather than to all alike.
        literal_bounds: Cut the OOD entries off at the stated bounds, which does not give the paper's norms.
        seed: Of the noise in the graph.
    """
    base = Toy(seed=seed % 2**32)
    toy, probe = replace(base, one_class=one_class, literal_bounds=literal_bounds), (k, intercept, normalise_ood)
    theories = {case: _solved(toy, *probe, **changes) for case, changes in CASES.items()}
    facts = {case: theory_facts(theory) for case, theory in theories.items()}
    published, readings = [], []
    for case, name, key, value in _PUBLISHED:
        row = {"case": case, "quantity": name, "paper": value, "ours": facts[case][key]}
        published.append(row | {"reproduces": _reproduces(facts[case][key], value)})
    for name, changes in _READINGS.items():
        near, far = (_solved(base, scenario=scenario, **changes) for scenario in ("near", "far"))
        readings.append({"reading": name, **theory_facts(near), "far_gain": far.gain})
    sweep = []
    for norm, gain, bound in _SWEEP:
        theory = _solved(toy, *probe, ood_norm=norm)
        unit = theory.epsilon and PHI_L * theory.epsilon / (len(LABELS) + OOD_POINTS)
        sweep.append(
            {"ood_norm": norm, "paper_gain": gain, "gain": theory.gain, "paper_bound": bound, "bound_over_c": unit}
        )

    title = "Near OOD under each reading (paper: from 0.09 to 0, and for far OOD G = 0)"
    tables = {
        "published": Table("The paper's values beside ours", _PUBLISHED_COLUMNS, published),
        "readings": Table(title, _READING_COLUMNS, readings),
        "sweep": Table("Table 9", _SWEEP_COLUMNS, sweep),
        "checks": checks_table(theories["near OOD"], k, PHI_L),
    }
    outcomes = {
        heading: [f"{row['quantity']} ({row['case']})" for row in published if row["reproduces"] == answer]
        for heading, answer in (("Reproduces", "yes"), ("Does not reproduce", "no"))
    }
    matching = [row["reading"] for row in readings if _reproduces(row["gain"], 0.09) == "yes"]
    findings = [
        *(f"{heading}: {', '.join(found)}." for heading, found in outcomes.items() if found),
        f"For near OOD the paper reports G = 0.09, and we find {theories['near OOD'].gain:+.4f}. "
        + (f"These readings give it: {', '.join(matching)}." if matching else "None of the readings below gives it."),
    ]
    notes = [
        Caution(
            "A value reproduces if it is within 5% or 0.01 of the paper's. Nothing is tuned. A G of 0 says little "
            "where the bounds do not reproduce: the probe then fails in both arms, where the paper's succeeds in "
            "both."
        ),
        Caution("q holds the links from classes to ID points, and the OOD block those from OOD to ID points."),
        Caution(f"The paper does not give the number of OOD points; we take {OOD_POINTS}."),
        "Its norms of 60 and 24 come out only if the OOD entries' bounds count standard deviations, as in SciPy's "
        "truncnorm, so 'as written' reads them so.",
        *THEORY_NOTES,
    ]
    arrays: dict[str, np.ndarray] = {"classes": LABELS}
    for case, changes in CASES.items():
        graph = replace(toy, **changes).graph()
        arrays |= embedding_arrays(theories[case], f"{case} ")
        for arm, (inside, outside) in zip(ARMS, (graph.adjacencies(), graph.adjacencies(PHI_U, PHI_L)), strict=True):
            arrays |= {f"{case} {arm} adjacency": inside.toarray(), f"{case} {arm} block": outside.toarray()}
    options = {"k": k, "intercept": intercept, "normalise_ood": normalise_ood, "one_class": one_class}
    options |= {"literal_bounds": literal_bounds, "seed": seed}
    answer = [
        f"Do class labels make outliers easier to tell apart in the paper's example? It reports a gain G of 0.09 for "
        f"near OOD, and we find {theories['near OOD'].gain:+.4f}. Of its {len(published)} values, "
        f"{len(outcomes['Reproduces'])} reproduce."
    ]
    return Report(
        "spectral-toy",
        findings,
        tables,
        notes,
        options | {"cases": facts},
        arrays,
        _panels(),
        answer=answer,
        main_panels=3,
    )


def _heat_map(ax: Axes, matrix: np.ndarray, title: str, rows: str, highest: float | None = None) -> None:
    ax.figure.colorbar(ax.imshow(matrix, cmap="Blues", vmin=0, vmax=highest, aspect="auto"), ax=ax, label="weight")
    ax.set(xlabel="ID point", ylabel=rows, title=title)
    ax.grid(visible=False)


def _adjacency(report: Report, ax: Axes, case: str, arm: str) -> None:
    highest = max(matrix.max() for name, matrix in report.arrays.items() if name.endswith("adjacency"))
    title = f"{'adjacency' if case == 'near OOD' else case}, {ARM_NAMES[arm]}"
    _heat_map(ax, report.arrays[f"{case} {arm} adjacency"], title, "ID point", highest)


def _ood_block(report: Report, ax: Axes, case: str) -> None:
    blocks = [report.arrays[f"{case} {arm} block"] for arm in ARM_NAMES]
    highest = max(matrix.max() for name, matrix in report.arrays.items() if name.endswith("block"))
    _heat_map(ax, np.concatenate(blocks), f"{case}: links to ID points", "OOD points", highest)
    ax.axhline(len(blocks[0]) - 0.5, color="white")
    ax.set_yticks(np.array([0.5, 1.5]) * len(blocks[0]), list(ARM_NAMES.values()), rotation=90, va="center")


def _sweep(report: Report, ax: Axes) -> None:
    def line(key: str, colour: str, style: str) -> Any:
        return ax.plot(report["sweep"]["ood_norm"], report["sweep"][key], "o", color=colour, linestyle=style)[0]

    published = {"paper's G": line("paper_gain", "0.3", "--"), "paper's bound": line("paper_bound", "0.65", ":")}
    legend(ax, published | {"our G": line("gain", COLOURS[3], "-")})
    ax.set(
        xlabel="strength of the links from OOD to ID points (norm)",
        ylabel="gain G",
        title="What labels gain (the paper's Table 9)",
    )


def _panels() -> list[Panel]:
    """The first three make the point: the gain, and the two embeddings that it compares."""
    panels: list[Panel] = [_sweep, *embedding_panels("near OOD")]
    panels += [partial(_ood_block, case="near OOD"), *(partial(_adjacency, case="near OOD", arm=arm) for arm in ARMS)]
    for case in list(CASES)[1:]:
        links = partial(_ood_block) if case.endswith("OOD") else partial(_adjacency, arm="unlabeled")
        panels += [partial(links, case=case), *embedding_panels(case)]
    return panels
