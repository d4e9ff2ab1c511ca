"""Explain a detector's worst errors, or its decisions on given images."""

import warnings
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np
from torch import nn

from ...attribution.game import solving_bar
from ...attribution.limits import require_size
from ...attribution.regions import Players
from ...attribution.sampled import POOR_FIT
from ...attribution.sampled_summary import fit_advice
from ...datasets.from_python import Images, as_image_set
from ...datasets.image_set import ImageSet
from ...datasets.items import is_array, is_stack
from ...datasets.loading import load_images
from ...detection import FPR95_CONVENTIONS
from ...detection.binding import Binder, ScoreLike, listed
from ...detection.evaluate import evaluation, model_facts, score_note
from ...detection.metrics import proportion
from ...detection.pairing import paired
from ...detection.scoring import ScoredSet, Scorer, Scoring, score_sets
from ...detection.sets import Sets, ood_sets
from ...games.masking import MID_GREY, Colour, parse_baseline
from ...games.players import Grid
from ...games.sampling import DEFAULT_BUDGET, DEFAULT_KEEP, Sampling
from ...models.classifier import Classifier
from ...reports.report import Report
from ...reports.table import Table, cell_text
from ...support.errors import InputError, advised, require_known, spell
from ...support.text import counted
from . import DEFAULT_BASELINE, TYPICAL
from .cases import FALSE_ALARM, GIVEN, MISS, Case, Examiner
from .report import WhyReport, case_row, case_tables
from .wording import decision, letter, number_format, patches

_FEW = 100  # ID images, below which a threshold at 5% is rough

Choice = tuple[str, str, ImageSet, int, float]  # a case's kind, its set's name, that set, its index and its score


def threshold_of(inside: np.ndarray) -> float:
    """The highest that at least 95% of the ID scores reach, as in FPR95."""
    return float(np.sort(inside)[len(inside) // 20])


def typical_image(scoring: Scoring) -> int:
    """The index of the ID image with the median score."""
    (values,) = scoring.inside.scores.values()
    return int(scoring.inside.index[np.argsort(values, kind="stable")[len(values) // 2]])


def _choices(kind: str, name: str, found: ScoredSet) -> list[Choice]:
    (values,) = found.scores.values()
    return [(kind, name, found.images, *pair) for pair in zip(found.index.tolist(), values.tolist(), strict=True)]


def _worst(scoring: Scoring, threshold: float, count: int) -> list[Choice]:
    alarms = [one for one in _choices(FALSE_ALARM, scoring.inside.images.name, scoring.inside) if one[-1] < threshold]
    misses = [
        one for name, found in scoring.outside.items() for one in _choices(MISS, name, found) if one[-1] >= threshold
    ]
    return sorted(alarms, key=lambda one: one[-1])[:count] + sorted(misses, key=lambda one: -one[-1])[:count]


def _given_images(image: Any) -> ImageSet | None:
    one = isinstance(image, str | PathLike) or hasattr(image, "getbands") or (is_array(image) and not is_stack(image))
    given = [image] if one else image
    if given is None or (isinstance(given, list | tuple) and not given):
        return None
    if isinstance(given, list | tuple) and all(isinstance(file, str | PathLike) for file in given):
        found = load_images(given)
        for index in range(len(found)):
            found[index]  # an unreadable one is refused before the sets are scored
        return found
    return as_image_set(given, "given", kept=True)


def why(
    model: Classifier | nn.Module,
    images: Images,
    ood: Sets = (),
    *,
    near: Sets = (),
    far: Sets = (),
    score: ScoreLike = "own",
    image: Any = None,
    cases: int = 3,
    players: Players | None = None,
    budget: int = DEFAULT_BUDGET,
    keep: float = DEFAULT_KEEP,
    baseline: Colour | str = DEFAULT_BASELINE,
    seed: int = 0,
    positive: Literal["id", "ood"] = "id",
    training_images: Images | None = None,
    train_limit: int | None = None,
    k: int | None = None,
    limit: int | None = None,
    progress: bool = True,
) -> Report:
    """Explain a detector's worst false alarms and misses, at the threshold that accepts 95% of the ID images.

    Each case gets a heat map of the whole image, the fewest patches found whose masking flips the decision, and the
    share of its score's variation that is single patches. `report.save` writes a figure, or with .html a page.

    Args:
        score: One score, of any kind that `evaluate` takes.
        image: Explain these in place of the worst errors: one image or several, as files, pictures or floats.
        cases: How many false alarms, and how many misses.
        players: By default all patches of an 8x8 grid.
        budget, keep, seed: Of each sampled game, as for `explain`. The search for a flip takes more passes.
        baseline: What masked patches show: "blur", a colour, or "typical" for the ID image with the median score.

    The other arguments are those of `evaluate`.

    Returns:
        A report with the tables "cases", "strongest", "metrics" and "scores". Its `facts` have the "threshold", and
        its `arrays` each case's effects and pairs, as in "effects of A".
    """
    require_known("positive", positive, FPR95_CONVENTIONS, "FPR95 convention")
    if len(wanted := listed(score)) != 1 or isinstance(model, list | tuple | dict):
        raise advised("why explains one detector at a time:", "give one {score} and one {model}.")
    if cases < 1:
        raise InputError(f"{spell('cases')} must be at least 1, not {cases}.", setting="cases")
    if not isinstance(players := Grid(8, "all") if players in (None, "all") else players, Players):
        raise advised("Give {players} as a Grid, a LabelMap or Superpixels.")
    sampling, baseline = Sampling(budget, keep, seed), TYPICAL if baseline == TYPICAL else parse_baseline(baseline)
    require_size(getattr(players, "n_players", 1), sampling)
    images, given = as_image_set(images, "ID", kept=True), _given_images(image)
    training = None if training_images is None else as_image_set(training_images, "the training set", kept=True)
    sets, kinds = ood_sets(images, ood, near, far, kept=True)
    model = paired(model, images, *sets.values(), training, given)
    if isinstance(players, Grid):
        # One that is too fine is refused before the sets are scored.
        players.player_map(model.input_shape[1], model.input_shape[2])

    binder = Binder(model, training, train_limit, k, progress, images)
    scoring = score_sets(binder, images, sets, wanted, limit=limit, progress=progress)
    (bound,) = scoring.scores
    threshold, typical = threshold_of(scoring.inside.scores[bound.name]), typical_image(scoring)
    chosen = _worst(scoring, threshold, cases)
    if given is not None:
        chosen = _choices(GIVEN, "given", Scorer(binder, [bound])(given, None, False))
    shown = model._input(images[typical]) if baseline == TYPICAL else baseline
    examiner, found = Examiner(model, bound, threshold, players, sampling, shown), list[Case]()
    with solving_bar(len(chosen) * sampling.passes, progress and bool(chosen)) as bar:
        for choice in chosen:
            bar.set_description(f"Case {len(found) + 1} of {len(chosen)}", refresh=False)
            found.append(examiner.case(*choice, bar))

    words = {"blur": "the image itself, blurred", MID_GREY: "mid-grey"}.get(baseline, f"the colour {baseline}")
    words = f"the typical ID image, {images.names[typical]}" if baseline == TYPICAL else words
    method = (
        f"Masked patches show {words}. Each case has {players}, and {budget:,} random masks that keep "
        f"{keep:.0%} of them. Patches are numbered from 0{', row by row' * isinstance(players, Grid)}."
    )
    facts = {
        "threshold": threshold,
        "score": bound.name,
        "baseline": baseline,
        "budget": budget,
        "keep": keep,
        "seed": seed,
    }
    return _report(model, scoring, evaluation(model, scoring, kinds, positive), found, facts, method)


def _decisions(scoring: Scoring, threshold: float, spec: str) -> tuple[list[str], Table]:
    (score,), rows = scoring.scores, []
    for name, found in {scoring.inside.images.name: scoring.inside, **scoring.outside}.items():
        accepted = found.scores[score.name] >= threshold
        rows.append({"set": name, "images": len(accepted), "accepted": proportion(int(accepted.sum()), len(accepted))})
    count, flagged = len(scoring.inside.index), int((scoring.inside.scores[score.name] < threshold).sum())
    text = (
        f"{score.name} flags images below {threshold:{spec}}: that is {flagged:,} of the {counted(count, 'ID image')}."
    )
    if misses := [f"{cell_text(row['accepted'], '.1%')} of {row['set']}" for row in rows[1:]]:
        text += f" It misses {', '.join(misses)}."
    return [text], Table("Accepted at the threshold", {}, rows)


def _answers(cases: list[Case]) -> list[str]:
    answers = []
    for kind, plural in ((FALSE_ALARM, "false alarms"), (MISS, "misses"), (GIVEN, "images")):
        if not (own := [case for case in cases if case.kind == kind]):
            continue
        sizes = sorted(len(case.flip) for case in own if case.flip)
        subject = f"the {len(own)} worst {plural}" if len(own) > 1 else f"the worst {kind}"
        if kind == GIVEN:
            flagged = sum(case.flagged for case in own)
            subject = (
                f"your {len(own)} images ({flagged} flagged)"
                if len(own) > 1
                else f"your image ({decision(flagged == 1)})"
            )
        flips = "no flip was found"
        if sizes:
            count = patches(sizes[0]) if sizes[0] == sizes[-1] else f"{sizes[0]} to {patches(sizes[-1])}"
            which = "the decision" if len(own) == 1 else "each" if len(sizes) == len(own) else f"{len(sizes)} of them"
            flips = f"masking {count} flips {which}"
        shares = sorted({f"{case.single_share.value:4.0%}" for case in own if case.single_share})
        span = " to ".join(dict.fromkeys(share.strip() for share in shares[:1] + shares[-1:]))
        single = f" Single patches make {span} of the score's variation, and interactions the rest." * bool(shares)
        answers.append(f"For {subject}, {flips}.{single}")
    return answers or ["It makes no error on these images, so there is nothing to explain."]


def _cautions(cases: list[Case], facts: dict[str, Any], n_inside: int) -> list[str]:
    def listing(which: Sequence[bool]) -> str:
        return ", ".join(letter(place) for place, one in enumerate(which) if one)

    cautions, threshold = [], facts["threshold"]
    # Then the masks do not lead out of the decision, and what they show may be the baseline's doing.
    stuck = [(case.baseline_score < threshold) == case.flagged for case in cases]
    if names := listing([one and case.flip is None for one, case in zip(stuck, cases, strict=True)]):
        cautions.append(
            f"The baseline alone gets the same decision as {names}, so masking has little to take away there. "
            f"Try another, such as {spell('baseline', 'blur' if facts['baseline'] == TYPICAL else TYPICAL)}."
        )
    if names := listing([case.result.faithfulness < POOR_FIT for case in cases]):
        cautions.append(f"The heat map of {names} is a poor fit. {fit_advice(0, facts['keep'])}")
    if n_inside < _FEW:
        cautions.append(f"The threshold rests on only {counted(n_inside, 'ID image')}, so it is rough.")
    return cautions


def _report(
    model: Classifier, scoring: Scoring, evaluated: Report, cases: list[Case], facts: dict[str, Any], method: str
) -> Report:
    (score,), images = scoring.scores, scoring.inside.images
    by_set = {images.name: scoring.inside.scores[score.name]} | scoring.by_set(score)
    spec = number_format(by_set[images.name])
    findings, decisions = _decisions(scoring, facts["threshold"], spec)
    for caution in (cautions := _cautions(cases, facts, len(scoring.inside.index))):
        warnings.warn(caution, stacklevel=3)
    notes = [
        *cautions,
        method,
        "To flip: the fewest patches that a search found, up to half of all, confirmed by running the model. Single "
        "patches: the part of the score's variance over the masks that adds up patch by patch. "
        "Brackets are 95% intervals.",
        *filter(None, [score_note(score), "msp is given as its log-odds." * (score.formula == "msp")]),
        *model_facts(model, images)[1],
    ]
    tables = (
        case_tables(cases, spec) | {"decisions": decisions} | {name: evaluated[name] for name in ("metrics", "scores")}
    )
    rows = list(Table("", {}, [case_row(place, case) for place, case in enumerate(cases)]).flat_rows())
    arrays = {
        f"{name} of {letter(place)}": getattr(case.result, name)
        for place, case in enumerate(cases)
        for name in ("effects", "pairs", "players")
    }
    facts = evaluated.facts | facts | {"cases": rows}
    return WhyReport("why", findings + _answers(cases), tables, notes, facts, arrays, cases=cases, by_set=by_set)
