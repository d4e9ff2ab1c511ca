"""The illustrative example of Du, Sun and Li, with the paper's figures beside ours."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..reports.report import Report
from ..reports.table import Table, table_columns
from ..reports.wording import Caution
from .checks import checks_table
from .theory import Theory
from .theory_report import THEORY_NOTES, columns_by_arm, embedding_arrays, theory_facts
from .toy import LABELS, OOD_POINTS, PHI_L, PHI_U, Toy, paper_cases
from .toy_figure import MAIN_PANELS, toy_panels

_PAPER_GAIN = 0.09  # for near OOD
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
    ("near OOD", "G", "gain", _PAPER_GAIN),
    ("far OOD", "bound without labels", "bound_unlabeled", 0),
    ("far OOD", "G", "gain", 0),
    ("weaker classes", "G", "gain", 0.14),
    ("larger q", "G", "gain", 0.16),
]
# Table 9: the OOD block's norm, G, and the paper's lower bound
_SWEEP = [(60, 0.09, 0.07), (72, 0.16, 0.12), (84, 0.21, 0.16), (96, 0.39, 0.37), (108, 0.40, 0.34), (120, 0.61, 0.56)]
_NOTES = [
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


def spectral_toy(
    *,
    k: int = 2,
    intercept: bool = False,
    normalise_ood: bool = False,
    one_class: bool = False,
    literal_bounds: bool = False,
    seed: int = 0,
) -> Report:
    """Recompute the small example graph of Du, Sun and Li (2024), beside their published values.

    The example is that of their Appendix F, Figures 2 and 3, and Table 9. The defaults are theirs.

    Args:
        k, intercept, normalise_ood: As for `spectral_theory`.
        one_class: Tie the OOD points to one class rather than to all alike.
        literal_bounds: Cut the OOD entries off at the stated bounds, which does not give the paper's norms.
        seed: Fixes the noise in the graph.
    """
    as_written = Toy(seed=seed % 2**32)
    options: dict[str, Any] = {
        "k": k,
        "intercept": intercept,
        "normalise_ood": normalise_ood,
        "one_class": one_class,
        "literal_bounds": literal_bounds,
    }
    toy = replace(as_written, **options)
    cases = paper_cases(toy)
    theories = {case: variant.theory() for case, variant in cases.items()}
    case_facts = {case: theory_facts(theory) for case, theory in theories.items()}
    published = _published_table(case_facts)
    readings = _readings_table(as_written)
    tables = {
        "published": published,
        "readings": readings,
        "sweep": _sweep_table(toy),
        "checks": checks_table(theories["near OOD"], k, PHI_L),
    }
    gain = theories["near OOD"].gain
    answer = (
        "Do class labels make outliers easier to tell apart in the paper's example? It reports a gain G of "
        f"{_PAPER_GAIN} for near OOD, and we find {gain:+.4f}. Of its {len(published.rows)} values, "
        f"{published['reproduces'].count('yes')} reproduce."
    )
    return Report(
        "spectral-toy",
        _findings(published, readings, gain),
        tables,
        list(_NOTES),
        options | {"seed": seed, "cases": case_facts},
        _arrays(cases, theories),
        toy_panels(),
        answer=[answer],
        main_panels=MAIN_PANELS,
    )


def _reproduces(ours: float | None, published: float) -> bool:
    return ours is not None and abs(ours - published) <= max(0.05 * published, 0.01)


def _published_table(case_facts: dict[str, dict[str, Any]]) -> Table:
    rows = []
    for case, quantity, key, published in _PUBLISHED:
        ours = case_facts[case][key]
        reproduces = "yes" if _reproduces(ours, published) else "no"
        rows.append({"case": case, "quantity": quantity, "paper": published, "ours": ours, "reproduces": reproduces})
    shown = table_columns("case", "quantity", paper="g", ours=".3g", reproduces="")
    return Table("The paper's values beside ours", shown, rows)


def _readings_table(toy: Toy) -> Table:
    """Solve the example under each way to read the paper's description of it."""
    readings = {
        "as written": toy,
        "literal bounds": replace(toy, literal_bounds=True),
        "intercept": replace(toy, intercept=True),
        "normalised OOD block": replace(toy, normalise_ood=True),
        "intercept, normalised": replace(toy, intercept=True, normalise_ood=True),
        "k = 3": replace(toy, k=3),
        "tied to one class": replace(toy, one_class=True),
    }
    rows = []
    for name, near in readings.items():
        far = replace(near, scenario="far")
        rows.append({"reading": name, **theory_facts(near.theory()), "far_gain": far.theory().gain})
    shown = table_columns("reading", eigengap=".3g") | columns_by_arm("error") | columns_by_arm("bound")
    shown |= table_columns(gain=("G", "+.4f"), far_gain=("far G", "+.4f"))
    return Table("Near OOD under each reading (paper: from 0.09 to 0, and for far OOD G = 0)", shown, rows)


def _sweep_table(toy: Toy) -> Table:
    rows = []
    for norm, paper_gain, paper_bound in _SWEEP:
        theory = replace(toy, ood_norm=norm).theory()
        rows.append(
            {
                "ood_norm": norm,
                "paper_gain": paper_gain,
                "gain": theory.gain,
                "paper_bound": paper_bound,
                "bound_over_c": theory.gain_bound_over_c(PHI_L),
            }
        )
    shown = table_columns(
        ood_norm=("norm of the OOD block", "d"),
        paper_gain=("paper's G", ".2f"),
        gain=("our G", "+.4f"),
        paper_bound=("paper's bound", ".2f"),
        bound_over_c=("our bound / C", ".3g"),
    )
    return Table("Table 9", shown, rows)


def _findings(published: Table, readings: Table, gain: float) -> list[str]:
    findings = []
    for heading, answer in (("Reproduces", "yes"), ("Does not reproduce", "no")):
        values = [f"{row['quantity']} ({row['case']})" for row in published.where(reproduces=answer).rows]
        if values:
            findings.append(f"{heading}: {', '.join(values)}.")
    matching = [row["reading"] for row in readings.rows if _reproduces(row["gain"], _PAPER_GAIN)]
    outcome = f"These readings give it: {', '.join(matching)}." if matching else "None of the readings below gives it."
    findings.append(f"For near OOD the paper reports G = {_PAPER_GAIN}, and we find {gain:+.4f}. {outcome}")
    return findings


def _arrays(cases: dict[str, Toy], theories: dict[str, Theory]) -> dict[str, np.ndarray]:
    """Return the embeddings and the matrices of every case."""
    arrays: dict[str, np.ndarray] = {"classes": LABELS}
    for case, toy in cases.items():
        arrays |= embedding_arrays(theories[case], f"{case} ")
        graph = toy.graph()
        blocks = {"unlabeled": graph.adjacencies(), "labeled": graph.adjacencies(PHI_U, PHI_L)}
        for arm, (id_block, ood_block) in blocks.items():
            arrays[f"{case} {arm} adjacency"] = id_block.toarray()
            arrays[f"{case} {arm} block"] = ood_block.toarray()
    return arrays
