"""The report of a study, from its result files alone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..analysis.shift.claims import higher_degree, shift
from ..analysis.statistics.statistic import Statistic
from ..attribution.degrees import unlogged
from ..interactions import jaccard
from ..reports.intervals import Estimate, mean_interval
from ..reports.report import Report
from ..reports.table import Table, table_columns
from ..spectral.probes import AUXILIARY, KNN, SEEN
from ..support.text import counted
from . import readings
from .answer import study_answer
from .claims import Claims, Row, tally
from .definition import ID_PROFILE, Study, degree_section
from .figures import study_panels
from .hypothesis import CENTRED, EXACT_READINGS, PLAIN
from .notes import study_notes
from .penalties import penalty_rows
from .primary import hypothesis_rows
from .published import published_detection, published_probes
from .readings import SAMPLED_READINGS, SUMMED, Seeds, on_common_seeds, over
from .results import DETECTION_SCORES, Result, grouped

_OVER, _THEIRS, _DU = table_columns(over=("interval over", "")), ("theirs", ".1%"), ("Du et al.", ".1%")
_GROUP = table_columns(dataset=("ID set", ""), model="")
_TABLES = {
    "claims": (
        "Claims",
        table_columns(
            "claim", "method", "verdict", evidence=("effect", ""), **_OVER, survives=("survives the controls", "")
        ),
    ),
    "hypotheses": (
        "Primary hypotheses",
        table_columns(
            says=("hypothesis", ""), verdict="", evidence=("effect", ""), level=".2%", null="", **_OVER, outlook=""
        ),
    ),
    "controls": (
        "The claims under their controls",
        table_columns("claim", "method", "control", "verdict", evidence=("effect", "")),
    ),
    "detection": (
        "Accuracy and detection, with each method's own score",
        table_columns("method", "score", accuracy=".1%", near=("near AUROC", ".1%"), far=("far AUROC", ".1%"))
        | table_columns(auroc=("AUROC", ".1%"), fpr95=("FPR95, ID-positive", ".1%"), **_OVER),
    ),
    "scores": (
        "Detection with other scores",
        table_columns("method", "score", near=("near AUROC", ".1%"), far=("far AUROC", ".1%"), auroc=("AUROC", ".1%"))
        | table_columns(fpr95=("FPR95, ID-positive", ".1%"), fitted_on="", **_OVER),
    ),
    "by_set": ("AUROC on each OOD set, averaged over seeds", table_columns("method", "score")),
    "published": (
        "Beside Table 1 of Cheng, Jiang and Li's supplement",
        table_columns("method", auroc=("our AUROC", ".1%"), published_auroc=_THEIRS, fpr95=("our FPR95", ".1%"))
        | table_columns(published_fpr95=_THEIRS, differences=("not comparable in", "")),
    ),
    "shares": (
        "Shares of strength under each reading, and their change from the baseline in percentage points",
        table_columns("reading", "method", high=("high share", ".1%"), high_change=("change", "+.1%"))
        | table_columns(low=("low share", ".1%"), low_change=("change", "+.1%")),
    ),
    "degrees": (
        "Mean degree under each reading, and its relative change from the baseline",
        table_columns("reading", "method", degree=".3f", change="+.1%"),
    ),
    "ratios": (
        "Mean log ratio of high to low orders, and its change from the baseline",
        table_columns("reading", "method", log_ratio="+.2f", change="+.2f"),
    ),
    "whole_image": (
        "Mean degree of the whole image, and its relative change from the baseline",
        table_columns("game", "reading", "method", degree=".3f", change="+.1%"),
    ),
    "penalties": (
        "The change in score over a range of the image shown, beside the profile and detection",
        table_columns("range", "method", weight="g", **{"log-odds": ("change in log-odds", "+.2f")})
        | table_columns(certainty=("its certainty", ".1%"), correct=("it names the class", ".1%"))
        | table_columns(j_first=("J(0)", ".2f"), j_last=("J(n - 2)", ".2f"), degree=("mean degree", ".2f"))
        | table_columns(logit_degree=("of all logits", ".2f"), accuracy=".1%", auroc=("AUROC", ".1%")),
    ),
    "pairs": ("J(m)", {}),
    "walsh": ("Mean Walsh degree", table_columns("method", degree=".3f", change="+.3f")),
    "similarity": ("Jaccard similarity of OOD to ID strengths", table_columns("method", near=".2f", far=".2f")),
    "stability": (
        "Jaccard similarity under other players",
        table_columns("method", players=("profile: other draw", ".2f"), grid=("other grid", ".2f"))
        | table_columns(
            image_players=("one image: other draw (Eq. 7)", ".2f"), image_grid=("other grid (Eq. 8)", ".2f")
        )
        | table_columns(other_image=".2f"),
    ),
    "probes": (
        "AUROC on the spectral features. Du et al. train ResNet-18 for 200 epochs, and their far set is Textures alone",
        table_columns("detector", "method", near=".1%", published_near=_DU, far=".1%", published_far=_DU),
    ),
    "profiles": ("Shares by order", {}),
    "sets": ("Detection on each set", {}),
    "models": (
        "Every model",
        table_columns("method", seed="d", accuracy=".1%", auroc=("AUROC", ".1%"))
        | {
            "high_share_log-odds": ("high share, log-odds", ".1%"),
            "high_share_centred_logit": ("centred logit", ".1%"),
        },
    ),
}
_IF_SAMPLED = {
    "similarity": ("The smaller of the OOD and ID mean degrees over the larger", _TABLES["similarity"][1]),
    "stability": (
        "The smaller mean degree over the larger, under other coalitions and players",
        table_columns("method", players=("other draw", ".2f"), grid=("other grid", ".2f"))
        | table_columns(
            image_players=("one image: other draw", ".2f"), image_grid=("other grid", ".2f"), other_image=".2f"
        ),
    ),
    "models": (
        "Every model",
        table_columns("method", seed="d", accuracy=".1%", auroc=("AUROC", ".1%"))
        | {"mean_degree_log-odds": ("mean degree, log-odds", ".3f")}
        | table_columns(mean_degree_all_centred_logits=("all centred logits", ".3f")),
    ),
}
_SHARE_READINGS = (*readings.READINGS, SUMMED)


def _auroc(seeds: Seeds, section: str, score: str, kind: str) -> Estimate | None:
    known = seeds and kind in seeds[0].sections[section][score]["auroc"]
    return readings.metric(seeds, section, score, "auroc", kind).interval().clipped() if known else None


def _by_set(seeds: Seeds, section: str, score: str) -> Row:
    return {f"auroc on {name}": value for name, value in readings.auroc_by_set(seeds, section, score).items()}


def _other_scores(seeds: Seeds) -> list[str]:
    """Return the sections of the further scores that all seeds have."""
    return [name for name in seeds[0].score_sections if all(name in result.score_sections for result in seeds)]


def _detection_rows(seeds: Seeds) -> Iterator[tuple[str, Row]]:
    cell, model, first = seeds[0].cell, seeds[0].sections["model"], seeds[0].sections["detection"]
    accuracy = Estimate(first["accuracy"], first["accuracy_low"], first["accuracy_high"])
    if len(seeds) > 1:
        accuracy = mean_interval(np.array([result.sections["detection"]["accuracy"] for result in seeds])).clipped()
    own, outliers = readings.scored(seeds), seeds[0].saw_outliers
    found: Row = {"auroc": _auroc(own, "detection", "own", "all"), "fpr95": None}
    if own:
        found["fpr95"] = readings.metric(own, "detection", "own", "fpr95", "all").interval().clipped()
    aurocs = {kind: _auroc(own, "detection", "own", kind) for kind in ("near", "far")}
    score, basis = model["score"] + (", saw outliers" if outliers else ""), over(own) if own else "withdrawn"
    basis += f"; accuracy: {over(seeds)}" * (len(own) < len(seeds))
    yield "detection", {"score": score, "accuracy": accuracy, **aurocs, **found, "over": basis}

    for name in DETECTION_SCORES:
        if having := readings.scored(seeds, name):
            yield "by_set", {"score": name} | _by_set(having, "detection", name)

    for name in _other_scores(seeds):
        yield "by_set", {"score": seeds[0].sections[name]["score"]["name"]} | _by_set(seeds, name, "metrics")
        row = {
            key: _auroc(seeds, name, "metrics", kind) for key, kind in (("near",) * 2, ("far",) * 2, ("auroc", "all"))
        }
        row["fpr95"] = readings.metric(seeds, name, "metrics", "fpr95", "all").interval().clipped()
        record = seeds[0].sections[name]["score"]
        yield "scores", {"score": record["name"], **row, "fitted_on": record["fitted_on"], "over": over(seeds)}

    if own and (published := published_detection(cell.data.dataset, cell.model, cell.arm.method)):
        epochs = (model["trained_as"] or {}).get("constants", {}).get("epochs")
        differences = [f"model (theirs: {published[0]})"] * (published[0] != cell.model)
        tuned = " of fine-tuning" if cell.arm.training and cell.arm.training.start else ""
        differences += [f"epochs ({epochs or 'unknown'}{tuned}; theirs: 100)"] * (epochs != 100)
        differences += ["OOD sets" + " and outliers" * bool(outliers) + " (theirs are unconfirmed)"]
        ours = {key: estimate.value for key, estimate in found.items()}
        theirs = {"published_fpr95": published[1], "published_auroc": published[2]}
        yield "published", ours | theirs | {"differences": ", ".join(differences)}

    probed = published_probes(cell.data.dataset, cell.arm.method)
    for detector in (SEEN, AUXILIARY, KNN):
        if detector in seeds[0].sections.get("probes", {}):
            aurocs = {kind: _auroc(seeds, "probes", detector, kind) for kind in ("near", "far")}
            name = "kNN" if detector == KNN else f"probe on {'the ' * (detector == SEEN)}{detector}"
            yield "by_set", {"score": name} | _by_set(seeds, "probes", detector)
            yield "probes", {"detector": name, **aurocs} | (probed if detector == SEEN else dict.fromkeys(probed))


def _degree_rows(seeds: Seeds, pair: list[Seeds], game: str | None = None) -> Iterator[tuple[str, Row]]:
    for reading in SAMPLED_READINGS:
        own, *sides = (readings.degree(side, reading, degree_section(game)) for side in (seeds, *pair))
        row: Row = {"reading": reading, "degree": unlogged(own.interval()).clipped(1, np.inf)}
        row["change"] = higher_degree(sides[0], sides[1])[0].estimate if pair else None
        yield ("degrees", row) if game is None else ("whole_image", {"game": game} | row)


def _share_rows(study: Study, seeds: Seeds, pair: list[Seeds]) -> Iterator[tuple[str, Row]]:
    for reading in _SHARE_READINGS:
        shares = readings.shares(seeds, reading)
        row: Row = {"reading": reading, "high": shares.high.interval().clipped()}
        row |= {"low": shares.low.interval().clipped(), "high_change": None, "low_change": None}
        if pair:
            high, low = shift(readings.shares(pair[0], reading), readings.shares(pair[1], reading))
            row |= {"high_change": high.estimate, "low_change": low.estimate}
        yield "shares", row
        for order in range(1, study.players.n_players + 1) if reading in EXACT_READINGS else ():
            yield "profiles", {"reading": reading, "order": order, "share": shares.at([order]).interval().clipped()}
    for reading in EXACT_READINGS:
        own, *sides = (readings.ratio(side, reading) for side in (seeds, *pair))
        row = {"reading": reading, "log_ratio": own.interval()}
        yield "ratios", row | {"change": sides[1].change(sides[0]) if pair else None}
    change = readings.walsh_degree(pair[1]).change(readings.walsh_degree(pair[0])) if pair else None
    yield "walsh", {"degree": readings.walsh_degree(seeds).interval(), "change": change}


def _profile_rows(study: Study, seeds: Seeds, base: Seeds) -> Iterator[tuple[str, Row]]:
    pair = on_common_seeds(base, seeds) if base and base is not seeds else []
    yield from _degree_rows(seeds, pair) if study.sampling else _share_rows(study, seeds, pair)
    for game in study.degrees:
        yield from _degree_rows(seeds, pair, game)
    if seeds[0].cell.data.explained:
        similar = {kind: one.interval().clipped() for kind, one in readings.similarity(seeds, PLAIN).items()}
        yield "similarity", {"near": None, "far": None} | similar
    if study.images.stability:
        found = {}
        for variation in ("players", "grid"):
            reference, other = readings.stability_pair(seeds, PLAIN, variation)
            found[variation] = readings.profile_stability(seeds, PLAIN, variation)
            found[f"image_{variation}"] = Statistic.mean_of(jaccard(reference, other))
        everything = np.stack([result.rows(ID_PROFILE, PLAIN) for result in seeds], axis=1)
        found["other_image"] = Statistic.mean_of(jaccard(everything[:-1:2], everything[1::2]))
        yield "stability", {key: statistic.interval().clipped() for key, statistic in found.items()}


def _model_rows(result: Result) -> Iterator[tuple[str, Row]]:
    detection, model = result.sections["detection"], result.sections["model"]
    row = {"seed": result.cell.seed, "weights": model["weights"], "accuracy": detection["accuracy"]}
    row["auroc"] = detection["own"]["auroc"]["all"][0] if result.has_score("own") else None
    row |= {
        readings.height_key(name, result.sampled): readings.height([result], name)
        for name in (SAMPLED_READINGS if result.sampled else (PLAIN, CENTRED))
    }
    yield "models", row | {"training_kernels": None} | model["provenance"]
    for score in filter(result.has_score, DETECTION_SCORES):
        for name, metrics in detection[score]["sets"].items():
            cell = result.cell
            yield "sets", {"seed": cell.seed, "score": score, "set": name, "kind": cell.data.kinds[name], **metrics}


def _with_set_columns(table: Table, study: Study) -> Table:
    """A column for every OOD set of the study, of which an ID set may have only some."""
    columns = {f"auroc on {name}": (name, ".1%") for data in study.data for name in data.kinds}
    rows = [row | {key: row.get(key) for key in columns} for row in table.rows]
    return Table(table.title, table.columns | columns, sorted(rows, key=lambda row: row["score"] != "own"))


def _gathered(rows: list[Row], *keys: str) -> list[Row]:
    """Those that agree in the keys together, in the order of their first."""
    kinds = [tuple(map(row.get, keys)) for row in rows]
    return [rows[place] for place in sorted(range(len(rows)), key=lambda place: kinds.index(kinds[place]))]


def _hypotheses(study: Study, by_group: dict[tuple[str, str], dict[str, list[Result]]]) -> Table:
    """All that the file states, even for an ID set or architecture that has no result yet."""
    planned = list(product((data.label for data in study.data), study.models))
    nothing: dict[str, list[Result]] = {arm.label: [] for arm in study.arms}
    rows = [
        {"dataset": dataset, "model": model} | row
        for dataset, model in planned
        for row in hypothesis_rows(study, dataset, by_group.get((dataset, model), nothing))
    ]
    title, columns = _TABLES["hypotheses"]
    columns = {key: form for key, form in columns.items() if key != "null" or any(row[key] for row in rows)}
    return Table(title, (_GROUP if planned[1:] else {}) | columns, rows)


def study_report(study: Study, results: list[Result], failures: dict[str, str]) -> Report:
    """`failures` has the error of each failed cell."""
    rows: dict[str, list[Row]] = {name: [] for name in _TABLES}
    groups = list(by_group := grouped(study, results))
    for (dataset, model), members in by_group.items():
        group, methods = {"dataset": dataset, "model": model}, dict[str, Seeds](members)
        readings.require_same_images([result for seeds in members.values() for result in seeds])
        for row in Claims(study, methods):
            named_row = group | {"claim": row["claim"], "method": row["method"]}
            rows["controls"] += [named_row | control for control in row.pop("controls")]
            rows["claims"].append(group | row)
        for label, seeds in methods.items():
            if seeds:
                found = [*_detection_rows(seeds), *_profile_rows(study, seeds, methods[study.arms[0].label])]
                found += penalty_rows(study, seeds, found[0][1])
                for name, row in (*found, *(item for result in seeds for item in _model_rows(result))):
                    rows[name].append(group | {"method": label} | row)
    for name in ("degrees", "shares", "ratios", "whole_image", "penalties"):
        rows[name] = _gathered(rows[name], "dataset", "model", "game", "reading", "range")

    named = _GROUP if len(groups) > 1 else {}
    layouts = _TABLES | _IF_SAMPLED if study.sampling else _TABLES
    tables = {name: Table(title, columns and named | columns, rows[name]) for name, (title, columns) in layouts.items()}
    tables["by_set"] = _with_set_columns(tables["by_set"], study)
    tables["hypotheses"] = hypotheses = _hypotheses(study, by_group)
    finished = {result.cell.stem for result in results}
    missing = [str(cell) for cell in study.cells if cell.stem not in finished]
    findings = [f"Measured: {len(results)} of {counted(len(study.cells), 'model')}."]
    if hypotheses.rows:
        findings += [tally(hypotheses.rows, "Primary hypotheses"), tally(rows["claims"], "Exploratory claims")]
        tables["claims"] = replace(tables["claims"], title="Exploratory claims")
    elif rows["claims"]:
        findings.append(tally(rows["claims"]))
    failed = [f"Failed: {cell}. {error}" for cell, error in failures.items()]
    facts: dict[str, Any] = {"title": study.title, "baseline": study.arms[0].label}
    facts |= {"n_players": study.players.n_players, "sampled": study.sampling is not None}
    facts |= {"groups": [list(group) for group in groups], "missing": missing, "failures": failures}
    notes = [*filter(None, [study.remarks]), *study_notes(study, results)]
    opening, main = study_answer(study.title, len(results), len(study.cells), tables)
    panels, footnote = study_panels(groups, facts["sampled"]), "Lines and bands: 95% intervals."
    return Report(
        "study",
        findings + failed,
        tables,
        notes,
        facts,
        panels=panels,
        answer=[opening, *failed],
        main_table=main,
        footnote=footnote,
    )
