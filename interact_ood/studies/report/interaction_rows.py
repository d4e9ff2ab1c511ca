"""The rows that say what one method's interactions are like."""

from pathlib import Path

from ...analysis.measures import (
    ADDITIVE_FIT,
    HIGH_SHARE,
    LOG_RATIO,
    LOW_SHARE,
    MEAN_DEGREE,
    REWARD,
    STRENGTH,
    SUMMED_SHARES,
    WALSH_DEGREE,
    Measure,
)
from ...analysis.ood.similarity import CEILING, KINDS, by_kind
from ...analysis.ood.views import SIMILARITY
from ...analysis.stability.likeness import likeness_of_images
from ...analysis.statistics.verdicts import Effect
from ...reports.intervals import Estimate
from ...reports.table import Row
from ..definition import ID_PROFILE, degree_section
from ..hypothesis import EXACT_READINGS, SAMPLED_READINGS, reading_name
from ..stored import runs_folder
from .detection_rows import NamedRows
from .evidence import Contrast, Evidence, Quantity
from .judgement import levels_text


def interaction_rows(evidence: Evidence, method: str) -> NamedRows:
    if evidence.main is STRENGTH:
        yield from _strength_rows(evidence, method)
    else:
        for row in _degree_rows(evidence, method, ID_PROFILE):
            yield "degrees", row
    for game in evidence.study.degrees:
        for row in _degree_rows(evidence, method, degree_section(game)):
            yield "whole_image", {"game": game} | row
    if evidence.data.explained:
        yield "similarity", _similarity_row(evidence, method)
    if evidence.study.images.stability:
        yield "stability", _stability_row(evidence, method)
    yield from _model_rows(evidence, method)


def own_figure(evidence: Evidence, method: str, quantity: Quantity) -> Estimate:
    return quantity.measure.shown(evidence.average(method, quantity).interval())


def height_key(measure: Measure, reading: str) -> str:
    """Return the key of the table "models" that has a measure under a reading."""
    return f"{measure.name} {reading_name(reading)}".replace(" ", "_")


def _changes(evidence: Evidence, method: str, **quantities: Quantity) -> Row:
    """Return each quantity's change from the baseline under its key, and the level of their intervals."""
    if method == evidence.baseline or evidence.baseline not in evidence.finished:
        return dict.fromkeys([*quantities, "level"])
    effects: dict[str, Effect] = {}
    for key, quantity in quantities.items():
        effects[key] = evidence.effect(Contrast(quantity, evidence.baseline, frozenset([method])))
    return {key: effect.estimate for key, effect in effects.items()} | {"level": levels_text(effects.values())}


def _with_change(evidence: Evidence, method: str, key: str, quantity: Quantity) -> Row:
    return {key: own_figure(evidence, method, quantity)} | _changes(evidence, method, change=quantity)


def _degree_rows(evidence: Evidence, method: str, section: str) -> list[Row]:
    rows = []
    for reading in SAMPLED_READINGS:
        cells = _with_change(evidence, method, "degree", Quantity(MEAN_DEGREE, reading, section))
        rows.append({"reading": reading_name(reading)} | cells)
    return rows


def _strength_rows(evidence: Evidence, method: str) -> NamedRows:
    for reading in (*EXACT_READINGS, ADDITIVE_FIT, SUMMED_SHARES):
        high = Quantity(HIGH_SHARE, reading)
        low = Quantity(LOW_SHARE, reading)
        row: Row = {"reading": reading_name(reading)}
        row |= {"high": own_figure(evidence, method, high), "low": own_figure(evidence, method, low)}
        yield "shares", row | _changes(evidence, method, high_change=high, low_change=low)
    for reading in EXACT_READINGS:
        named = {"reading": reading_name(reading)}
        shares = evidence.values(method, Quantity(STRENGTH, reading)).shares(0)
        for order in range(1, evidence.study.players.n_players + 1):
            yield "profiles", named | {"order": order, "share": shares.at([order]).interval()}
        yield "ratios", named | _with_change(evidence, method, "log_ratio", Quantity(LOG_RATIO, reading))
    yield "walsh", _with_change(evidence, method, "degree", Quantity(WALSH_DEGREE))


def _similarity_row(evidence: Evidence, method: str) -> Row:
    by_set = evidence.similarities[SIMILARITY][method]
    row: Row = dict.fromkeys(KINDS)
    row |= {kind: similarity.interval() for kind, similarity in by_kind(by_set).items()}
    row["other_id"] = by_set[CEILING].interval() if CEILING in by_set else None
    return row


def _stability_row(evidence: Evidence, method: str) -> Row:
    row = {}
    for variation in ("players", "grid"):
        pair = evidence.stability_pair(method, REWARD, variation)
        row[variation] = evidence.stability(method, REWARD, variation).interval_over_both()  # as for its claim
        row[f"image_{variation}"] = likeness_of_images(evidence.main, *pair).interval()
    rows = evidence.values(method, Quantity(evidence.main)).rows
    row["other_image"] = likeness_of_images(evidence.main, rows[:, :-1:2], rows[:, 1::2]).interval()
    return row


def _model_rows(evidence: Evidence, method: str) -> NamedRows:
    measure = HIGH_SHARE if evidence.main is STRENGTH else MEAN_DEGREE
    for place, result in enumerate(evidence.methods[method]):
        model = result.sections["model"]
        detection = result.sections["detection"]
        row = {"seed": result.cell.seed, "weights": model["weights"], "accuracy": detection["accuracy"]}
        row["auroc"] = detection["own"]["auroc"]["all"][0] if result.has_score("own") else None
        for reading in evidence.readings[:2]:
            by_seed = evidence.average(method, Quantity(measure, reading)).draws[0]
            row[height_key(measure, reading)] = measure.shown(Estimate(float(by_seed[place]))).value
        row["run"] = (runs_folder(Path(), result.cell) / result.sections[ID_PROFILE]["run"]).as_posix()
        yield "models", row | {"training_kernels": None} | model["provenance"]
