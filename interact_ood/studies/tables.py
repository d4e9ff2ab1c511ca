"""The report of a study, from its result files alone."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..analysis.degree_shift import DEGREE_NOTE
from ..analysis.shift import order_span
from ..analysis.verdicts import Statistic, higher_degree, shift
from ..attribution.degrees import unlogged
from ..interactions import high_orders, jaccard, low_orders
from ..reports.intervals import Estimate, mean_interval
from ..reports.report import Report
from ..reports.table import Table, show
from ..spectral.probes import AUXILIARY, KNN, SEEN
from ..support.text import counted
from . import readings
from .claims import Claims, Row, over, paired, tally
from .definition import Study
from .figures import study_panels
from .published import published_detection, published_probes
from .readings import CENTRED, INSIDE, MATCHED, PLAIN, SAMPLED_READINGS, SUMMED, Seeds
from .results import SCORES, Result

_OVER, _THEIRS, _DU = show(over=("interval over", "")), ("theirs", ".1%"), ("Du et al.", ".1%")
_TABLES = {
    "claims": (
        "Claims",
        show("claim", "method", "verdict", evidence=("effect", ""), **_OVER, survives=("survives the controls", "")),
    ),
    "controls": (
        "The claims under their controls",
        show("claim", "method", "control", "verdict", evidence=("effect", "")),
    ),
    "detection": (
        "Accuracy and detection, with each method's own score",
        show("method", "score", accuracy=".1%", near=("near AUROC", ".1%"), far=("far AUROC", ".1%"))
        | show(auroc=("AUROC", ".1%"), fpr95=("FPR95, ID-positive", ".1%"), **_OVER),
    ),
    "scores": (
        "Detection with other scores",
        show("method", "score", near=("near AUROC", ".1%"), far=("far AUROC", ".1%"), auroc=("AUROC", ".1%"))
        | show(fpr95=("FPR95, ID-positive", ".1%"), fitted_on="", **_OVER),
    ),
    "by_set": ("AUROC on each OOD set, averaged over seeds", show("method", "score")),
    "published": (
        "Beside Table 1 of Cheng, Jiang and Li's supplement",
        show("method", auroc=("our AUROC", ".1%"), published_auroc=_THEIRS, fpr95=("our FPR95", ".1%"))
        | show(published_fpr95=_THEIRS, differences=("not comparable in", "")),
    ),
    "shares": (
        "Shares of strength under each reading, and their change from the baseline",
        show("reading", "method", high=("high share", ".1%"), high_change=("change", "+.1%"))
        | show(low=("low share", ".1%"), low_change=("change", "+.1%")),
    ),
    "degrees": (
        "Mean degree under each reading, and its change from the baseline",
        show("reading", "method", degree=".3f", change="+.1%"),
    ),
    "walsh": ("Mean Walsh degree", show("method", degree=".3f", change="+.3f")),
    "similarity": ("Jaccard similarity of OOD to ID strengths", show("method", near=".2f", far=".2f")),
    "stability": (
        "Jaccard similarity under other players",
        show("method", players=("profile: other draw", ".2f"), grid=("other grid", ".2f"))
        | show(image_players=("one image: other draw (Eq. 7)", ".2f"), image_grid=("other grid (Eq. 8)", ".2f"))
        | show(other_image=".2f"),
    ),
    "probes": (
        "AUROC on the spectral features. Du et al. train ResNet-18 for 200 epochs, and their far set is Textures alone",
        show("detector", "method", near=".1%", published_near=_DU, far=".1%", published_far=_DU),
    ),
    "profiles": ("Shares by order", {}),
    "sets": ("Detection on each set", {}),
    "models": (
        "Every model",
        show("method", seed="d", accuracy=".1%", auroc=("AUROC", ".1%"))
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
        show("method", players=("other draw", ".2f"), grid=("other grid", ".2f"))
        | show(image_players=("one image: other draw", ".2f"), image_grid=("other grid", ".2f"), other_image=".2f"),
    ),
    "models": (
        "Every model",
        show("method", seed="d", accuracy=".1%", auroc=("AUROC", ".1%"))
        | {"mean_degree_log-odds": ("mean degree, log-odds", ".3f")}
        | show(mean_degree_all_centred_logits=("all centred logits", ".3f")),
    ),
}
_SHARE_READINGS = (*readings.READINGS, SUMMED)


def _auroc(seeds: Seeds, section: str, score: str, kind: str) -> Estimate | None:
    known = seeds and kind in seeds[0].sections[section][score]["auroc"]
    return readings.metric(seeds, section, score, "auroc", kind).interval().clipped() if known else None


def _by_set(seeds: Seeds, section: str, score: str) -> Row:
    return {f"auroc on {name}": value for name, value in readings.auroc_by_set(seeds, section, score).items()}


def _other_scores(result: Result) -> list[str]:
    return [name for name, section in result.sections.items() if "metrics" in section]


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

    for name in SCORES:
        if having := readings.scored(seeds, name):
            yield "by_set", {"score": name} | _by_set(having, "detection", name)

    for name in _other_scores(seeds[0]):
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


def _degree_rows(seeds: Seeds, pair: tuple[Seeds, Seeds] | None) -> Iterator[tuple[str, Row]]:
    for reading in SAMPLED_READINGS:
        row: Row = {
            "reading": reading,
            "degree": unlogged(readings.degree(seeds, reading).interval()).clipped(1, np.inf),
        }
        change = (
            pair and higher_degree(readings.degree(pair[0], reading), readings.degree(pair[1], reading))[0].estimate
        )
        yield "degrees", row | {"change": change}


def _share_rows(study: Study, seeds: Seeds, pair: tuple[Seeds, Seeds] | None) -> Iterator[tuple[str, Row]]:
    for reading in _SHARE_READINGS:
        shares = readings.shares(seeds, reading)
        row: Row = {"reading": reading, "high": shares.high.interval().clipped()}
        row |= {"low": shares.low.interval().clipped(), "high_change": None, "low_change": None}
        if pair:
            high, low = shift(readings.shares(pair[0], reading), readings.shares(pair[1], reading))
            row |= {"high_change": high.estimate, "low_change": low.estimate}
        yield "shares", row
        for order in range(1, study.players.n_players + 1) if reading in (PLAIN, CENTRED, MATCHED) else ():
            yield "profiles", {"reading": reading, "order": order, "share": shares.at([order]).interval().clipped()}
    change = readings.walsh_degree(pair[1]).change(readings.walsh_degree(pair[0])) if pair else None
    yield "walsh", {"degree": readings.walsh_degree(seeds).interval(), "change": change}


def _profile_rows(study: Study, seeds: Seeds, base: Seeds) -> Iterator[tuple[str, Row]]:
    pair = paired(base, seeds) if base and base is not seeds else None
    yield from _degree_rows(seeds, pair) if study.sampling else _share_rows(study, seeds, pair)
    if seeds[0].cell.data.explained:
        similar = {kind: one.interval().clipped() for kind, one in readings.similarity(seeds, PLAIN).items()}
        yield "similarity", {"near": None, "far": None} | similar
    if study.images["stability"]:
        found = {}
        for variation in ("players", "grid"):
            reference, other = readings.stability_pair(seeds, PLAIN, variation)
            found[variation] = readings.profile_stability(seeds, PLAIN, variation)
            found[f"image_{variation}"] = Statistic.mean_of(jaccard(reference, other))
        everything = np.stack([result.rows(INSIDE, PLAIN) for result in seeds], axis=1)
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
    for score in filter(result.has_score, SCORES):
        for name, metrics in detection[score]["sets"].items():
            cell = result.cell
            yield "sets", {"seed": cell.seed, "score": score, "set": name, "kind": cell.data.kinds[name], **metrics}


def _explained(study: Study, results: list[Result]) -> dict[str, str]:
    """How many images of each role are behind the figures: a set may have fewer than the file asks for."""
    counts: dict[str, set[int]] = {role: set() for role in study.images}
    for result in results:
        counts["id"].add(len(result.rows(INSIDE, PLAIN)))
        sizes = [len(result.rows(f"profile of {name}", PLAIN)) for name in result.cell.data.explained]
        counts["ood"].add(min(sizes, default=0))
        counts["stability"].add(len(result.array("stability", "grid", PLAIN)) if study.images["stability"] else 0)
    return {role: " or ".join(map(str, sorted(found or [study.images[role]]))) for role, found in counts.items()}


def _notes(study: Study, results: list[Result]) -> list[str]:
    n_players, images = study.players.n_players, _explained(study, results)
    high, low = high_orders(n_players), low_orders(n_players)
    explained = ", ".join(dict.fromkeys(name for data in study.data for name in data.explained))
    notes = [
        f"Profiles are of {images['id']} ID images under their true class, with {study.players}. High is "
        f"{order_span(high)} and low is {order_span(low)}. Similarities set them against {images['ood']} "
        f"images of each explained OOD set ({explained or 'none'}), under the predicted class. Stability uses "
        f"{images['stability']} images.",
        "A claim holds if every interval of its effect lies on the claimed side, and fails if every one lies on the "
        "other. Changes are from the baseline, in percentage points. AUROC is the mean over the OOD sets; where one "
        "set lies on the other side of a clear mean, the effect lists them all.",
        "With several seeds, intervals are t intervals over the seeds that both sides have, paired by seed, for these "
        "images. With one, they are a bootstrap over images, and the verdict is about those checkpoints, not about "
        "the method.",
        "Intervals are at 95%. Where a claim is made of several methods, those in the table of claims are widened "
        "(Bonferroni), so that they hold together.",
        "The log-odds, the papers' reward, tends to have more at high orders the larger the logits are, and methods "
        "change their scale. Two controls reread the same logits without that effect: the centred logit is linear in "
        "them, and the common scale is the log-odds with each image's centred logits at an RMS of "
        f"{study.logit_scale:g}. The additive fit shows what the softmax alone makes of logits without interactions. "
        "A claim survives if its controls give its verdict.",
        "The papers name no threshold for ruin or for stability: those in the claims are ours.",
    ]
    if sampling := study.sampling:
        notes[0] = (
            f"Mean degrees are of {images['id']} ID images under their true class, with {study.players}: "
            f"{sampling.budget:,} passes an image at keep {sampling.keep:g}. Their changes are relative. Similarities "
            f"set them against {images['ood']} images of each explained OOD set ({explained or 'none'}), under the "
            f"predicted class. Stability uses {images['stability']} images."
        )
        notes[-2] = f"{DEGREE_NOTE} A claim survives if the second gives the verdict of the first."
    if any("probes" in result.sections for result in results):
        notes.append(
            "The effect of labels is the change from the unlabeled spectral model. As in Du et al., the main probe is "
            "fitted on 75% of each OOD set and tested on the rest, so it is no post-hoc detector."
        )
    if withdrawn := [str(result.cell) for result in results if not all(map(result.has_score, SCORES))]:
        notes.append(
            f"Detection figures are withdrawn for {'; '.join(withdrawn)}: they were not of the logits by which T2FNorm "
            "detects. The study measures them again where it finds the weights. Accuracy and profiles stand."
        )
    kernels = Counter(result.sections["model"]["provenance"].get("training_kernels") for result in results)
    notes += [f"Training kernels of {counted(count, 'model')}: {name}." for name, count in kernels.items() if name]
    for result in results:
        floor, top = result.sections[INSIDE].get("noise_floor"), result.rows(INSIDE, PLAIN)[:, -1].mean()
        if floor and top < 10 * floor[-1]:
            notes.append(f"The highest order of {result.cell} is within ten times its noise floor.")
        notes += [f"Assumed for {result.cell}: {text}." for text in result.sections["model"]["assumptions"].values()]
    return notes


def _with_set_columns(table: Table, study: Study) -> Table:
    """A column for every OOD set of the study, of which an ID set may have only some."""
    columns = {f"auroc on {name}": (name, ".1%") for data in study.data for name in data.kinds}
    rows = [row | {key: row.get(key) for key in columns} for row in table.rows]
    return Table(table.title, table.columns | columns, sorted(rows, key=lambda row: row["score"] != "own"))


def study_report(study: Study, results: list[Result], failures: dict[str, str]) -> Report:
    """`failures` has the error of each failed cell."""
    rows: dict[str, list[Row]] = {name: [] for name in _TABLES}
    groups = list(dict.fromkeys((result.cell.data.label, result.cell.model) for result in results))
    for dataset, model in groups:
        group = {"dataset": dataset, "model": model}
        members = [result for result in results if (result.cell.data.label, result.cell.model) == (dataset, model)]
        readings.require_same_images(members)
        methods: dict[str, Seeds] = {
            arm.label: [one for one in members if one.cell.arm.label == arm.label] for arm in study.arms
        }
        for row in Claims(study, methods):
            named_row = group | {"claim": row["claim"], "method": row["method"]}
            rows["controls"] += [named_row | control for control in row.pop("controls")]
            rows["claims"].append(group | row)
        for label, seeds in methods.items():
            if seeds:
                found = [*_detection_rows(seeds), *_profile_rows(study, seeds, methods[study.arms[0].label])]
                for name, row in (*found, *(item for result in seeds for item in _model_rows(result))):
                    rows[name].append(group | {"method": label} | row)
    rows["degrees"].sort(key=lambda row: (groups.index((row["dataset"], row["model"])), row["reading"] != PLAIN))
    rows["shares"].sort(
        key=lambda row: (groups.index((row["dataset"], row["model"])), _SHARE_READINGS.index(row["reading"]))
    )

    named = show(dataset=("ID set", ""), model="") if len(groups) > 1 else {}
    layouts = _TABLES | _IF_SAMPLED if study.sampling else _TABLES
    tables = {name: Table(title, columns and named | columns, rows[name]) for name, (title, columns) in layouts.items()}
    tables["by_set"] = _with_set_columns(tables["by_set"], study)
    finished = {result.cell.stem for result in results}
    missing = [str(cell) for cell in study.cells if cell.stem not in finished]
    findings = [f"Measured: {len(results)} of {counted(len(study.cells), 'model')}."]
    findings += [tally(rows["claims"])] if rows["claims"] else []
    findings += [f"Failed: {cell}. {error}" for cell, error in failures.items()]
    facts: dict[str, Any] = {"title": study.title, "baseline": study.arms[0].label}
    facts |= {"n_players": study.players.n_players, "sampled": study.sampling is not None}
    facts |= {"groups": [list(group) for group in groups], "missing": missing, "failures": failures}
    notes = [*filter(None, [study.remarks]), *_notes(study, results)]
    return Report("study", findings, tables, notes, facts, panels=study_panels(groups, facts["sampled"]))
