"""Explain a detector's worst errors, or its decisions on given images."""

from os import PathLike
from typing import Any, Literal

import numpy as np
from torch import nn

from ...attribution.game import solving_bar
from ...attribution.limits import check_memory, require_size
from ...attribution.regions import Players
from ...datasets.from_python import Images, as_image_set
from ...datasets.image_set import ImageSet
from ...datasets.items import is_array, is_stack
from ...datasets.loading import load_images
from ...detection import FPR95_CONVENTIONS
from ...detection.adaptation import adapt_to_sets
from ...detection.binding import Binder, ScoreLike, listed
from ...detection.evaluate import evaluation
from ...detection.scoring import ScoredSet, Scorer, Scoring, score_sets
from ...detection.sets import Sets, ood_sets
from ...games.masking import MID_GREY, Colour, parse_baseline
from ...games.players import Grid
from ...games.sampling import DEFAULT_BUDGET, DEFAULT_KEEP, Sampling
from ...models.classifier import Classifier
from ...reports.report import Report
from ...support.errors import InputError, advised, require_known, spell
from . import DEFAULT_BASELINE, TYPICAL
from .cases import FALSE_ALARM, GIVEN, MISS, Case, Examiner
from .findings import why_report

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
    engine: Literal["auto", "fast", "dense"] = "auto",
    progress: bool = True,
) -> Report:
    """Explain a detector's worst false alarms and misses, at the threshold that accepts 95% of the ID images.

    Each case gets a heat map of the whole image, the fewest patches found whose masking flips the decision, and the
    share of its score's variation that is single patches. `report.save` writes a figure, or with .html a page.

    The search for a flip tries masking the most helpful patch again and again, masking in the order of the heat map,
    and the masks already played. Then it drops patches until none can be spared. The share of single patches is the
    adjusted R^2 of a linear regression on the masks. It needs about twice as many draws as patches, and the answer and
    the figure quote it only where its interval spans at most 50 points.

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
    model = adapt_to_sets(model, images, *sets.values(), training, given)
    # A folder of label maps has no number of players yet, so each case is checked again.
    check_memory(getattr(players, "n_players", 1), 1 if model.is_backbone else model.n_classes, sampling)
    if isinstance(players, Grid):
        # One that is too fine is refused before the sets are scored.
        players.player_map(model.input_shape[1], model.input_shape[2])

    binder = Binder(model, training, train_limit, k, progress, images, engine)
    scoring = score_sets(binder, images, sets, wanted, limit=limit, progress=progress)
    (bound,) = scoring.scores
    threshold, typical = threshold_of(scoring.inside.scores[bound.name]), typical_image(scoring)
    chosen = _worst(scoring, threshold, cases)
    if given is not None:
        chosen = _choices(GIVEN, "given", Scorer(binder, [bound])(given, None, False))
    shown = model.to_input(images[typical]) if baseline == TYPICAL else baseline
    examiner, found = Examiner(model, bound, threshold, players, sampling, shown, engine), list[Case]()
    with solving_bar(len(chosen) * sampling.passes, progress and bool(chosen)) as bar:
        for choice in chosen:
            bar.set_description(f"Case {len(found) + 1} of {len(chosen)}", refresh=False)
            found.append(examiner.case(*choice, bar))

    words = {"blur": "the image itself, blurred", MID_GREY: "mid-grey"}.get(baseline, f"the colour {baseline}")
    words = f"the typical ID image, {images.names[typical]}" if baseline == TYPICAL else words
    method = (
        f"Each case has {players}, and {budget:,} passes with random masks that keep "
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
    return why_report(model, scoring, evaluation(model, scoring, kinds, positive), found, facts, method, words)
