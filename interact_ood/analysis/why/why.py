"""Explain a detector's worst errors, or its decisions on given images."""

from dataclasses import replace
from os import PathLike
from typing import Any, Literal

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from ...attribution.baselines import Baseline, BaselineLike, as_baseline, baseline_setting, require_baseline_fits
from ...attribution.game import solving_bar
from ...attribution.game_image import GameImage
from ...attribution.limits import check_memory, require_size
from ...attribution.patches import Patches
from ...attribution.regions import Players, PlayersLike, as_players, known_player_count
from ...attribution.reward import Reward, is_of_logits
from ...datasets.from_python import Images, as_image_set
from ...datasets.image_set import ImageSet
from ...datasets.items import is_array, is_stack
from ...datasets.loading import load_images
from ...detection import FPR95_CONVENTIONS
from ...detection.adaptation import adapt_to_sets
from ...detection.binding import Binder
from ...detection.report import evaluation_report
from ...detection.resolving import ScoreLike, resolve_scores
from ...detection.scoring import Scorer, score_sets
from ...detection.sets import Sets, ood_sets
from ...games.masking import MID_GREY
from ...games.players import Grid
from ...games.sampling import DEFAULT_BUDGET, DEFAULT_KEEP, Sampling
from ...models.classifier import Classifier
from ...reports.report import Report
from ...support.errors import InputError, input_error, require_known, spell
from . import DEFAULT_BASELINE, TYPICAL
from .cases import Case, Examiner
from .choice import GIVEN, Choice, every_image, threshold_of, typical_image, worst_errors
from .examination import Examination
from .findings import why_report
from .wording import score_words

_SATURATED = 20  # log-odds above which float64 probabilities tell images apart worse than float32 logits do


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
    players: PlayersLike = None,
    budget: int = DEFAULT_BUDGET,
    keep: float = DEFAULT_KEEP,
    baseline: BaselineLike = DEFAULT_BASELINE,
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
        score: One score, of any kind that `evaluate` takes. Its numbers are those of `explain` with that `reward`:
            "msp" is the top probability, and "own" its log-odds for a model that detects by it.
        image: Explain these in place of the worst errors: one image or several, as files, pictures or floats.
        cases: How many false alarms, and how many misses.
        players: As for `explain`; by default all patches of an 8x8 grid.
        budget, keep, seed: Of each sampled game, as for `explain`. The search for a flip takes more passes.
        baseline: What masked patches show: any of `explain`, or "typical" for the ID image with the median score.

    The other arguments are those of `evaluate`.

    Returns:
        A report with the tables "cases", "strongest", "metrics" and "scores". Its `facts` have the "threshold", and
        its `arrays` each case's effects and pairs, as in "effects of A".
    """
    require_known("positive", positive, FPR95_CONVENTIONS, "FPR95 convention")
    scores = resolve_scores(score)
    if len(scores) != 1 or isinstance(model, list | tuple | dict):
        raise input_error("why explains one detector at a time:", "give one {score} and one {model}.")
    if cases < 1:
        raise InputError(f"{spell('cases')} must be at least 1, not {cases}.", setting="cases")
    regions = as_players("all" if players is None else players)
    sampling = Sampling(budget, keep, seed)
    is_typical = isinstance(baseline, str) and baseline == TYPICAL
    chosen_baseline = TYPICAL if is_typical else as_baseline(baseline)
    require_size(known_player_count(regions), sampling)

    images = as_image_set(images, "ID", kept=True)
    own_images = _own_images(image)
    training = None if training_images is None else as_image_set(training_images, "the training set", kept=True)
    sets, kinds = ood_sets(images, ood, near, far, kept=True)
    model = adapt_to_sets(model, images, *sets.values(), training, own_images)
    _require_playable(model, regions, chosen_baseline, sampling)

    binder = Binder(model, training, train_limit, k, progress, images, engine)
    scoring = score_sets(binder, images, sets, scores, limit=limit, progress=progress)
    (bound,) = scoring.scores
    by_set = {images.name: scoring.inside.scores[bound.name], **scoring.by_set(bound)}
    threshold = threshold_of(scoring.inside.scores[bound.name])
    if own_images is None:
        chosen = worst_errors(scoring, threshold, cases)
    else:
        chosen = every_image(GIVEN, "given", Scorer(binder, [bound])(own_images, None, False))

    function = scores[0] if isinstance(scores[0], str) and is_of_logits(scores[0]) else bound
    reward = Reward(model, function, torch.zeros(model.input_shape), engine)
    is_probability = reward.score is None and reward.name == "msp"
    if is_probability:  # images are ranked by its log-odds, which do not tie at 1
        _require_unsaturated(threshold)
        threshold = float(expit(threshold))
        by_set = {name: expit(log_odds) for name, log_odds in by_set.items()}
        chosen = [replace(choice, score=float(expit(choice.score))) for choice in chosen]

    if is_typical:
        typical = typical_image(scoring)
        patches = Patches(regions, GameImage(images[typical], model.preprocessing).input, sampled=True)
        masked_by = f"the typical ID image, {images.names[typical]}"
    else:
        patches = Patches(regions, chosen_baseline, sampled=True)
        masked_by = _baseline_words(chosen_baseline)
    examined = _examine(Examiner(model, reward, threshold, patches, sampling), chosen, progress)
    examination = Examination(examined, by_set, threshold, score_words(bound.record(), is_probability), masked_by)

    facts = {
        "threshold": threshold,
        "score": bound.name,
        "baseline": _baseline_fact(chosen_baseline, model),
        "budget": budget,
        "keep": keep,
        "seed": seed,
    }
    evaluated = evaluation_report(model, scoring, kinds, positive)
    return why_report(model, scoring, evaluated, examination, facts, _method_text(regions, sampling), is_probability)


def _own_images(image: Any) -> ImageSet | None:
    """Return the set that the `image` argument gives, or None if it gives no image."""
    is_file_or_picture = isinstance(image, str | PathLike) or hasattr(image, "getbands")
    if is_file_or_picture or (is_array(image) and not is_stack(image)):
        image = [image]
    is_list = isinstance(image, list | tuple)
    if image is None or (is_list and not image):
        return None
    if is_list and all(isinstance(file, str | PathLike) for file in image):
        files = load_images(image)
        for index in range(len(files)):
            files[index]  # an unreadable one is refused before the sets are scored
        return files
    return as_image_set(image, "given", kept=True)


def _require_playable(model: Classifier, players: Players, baseline: Baseline, sampling: Sampling) -> None:
    """Refuse before the sets are scored what no game could play. Each case's game checks its own players again."""
    check_memory(known_player_count(players), 1 if model.is_backbone else model.n_classes, sampling)
    require_baseline_fits(baseline, model.input_shape)
    if isinstance(players, Grid):
        players.player_map(model.input_shape[1], model.input_shape[2])  # which refuses a grid that is too fine


def _require_unsaturated(threshold: float) -> None:
    if threshold > _SATURATED:
        raise input_error(
            f"The top probability of 95% of the ID images is within {expit(-threshold):.0e} of 1, so it cannot tell "
            "images or masks apart.",
            "Use {score}. For a model that detects by msp, the score 'own' is its log-odds.",
            score="energy",
        )


def _examine(examiner: Examiner, chosen: list[Choice], progress: bool) -> list[Case]:
    cases = []
    with solving_bar(len(chosen) * examiner.sampling.passes, progress and bool(chosen)) as bar:
        for number, choice in enumerate(chosen, 1):
            bar.set_description(f"Case {number} of {len(chosen)}", refresh=False)
            cases.append(examiner.case(choice, bar.update))
    return cases


def _baseline_words(baseline: Baseline) -> str:
    if isinstance(baseline, np.ndarray):
        return "the given input" if np.ptp(baseline) else f"an input of {baseline.flat[0]:g}"
    if baseline == "blur":
        return "the image itself, blurred"
    return "mid-grey" if baseline == MID_GREY else f"the colour {baseline}"


def _baseline_fact(baseline: Baseline, model: Classifier) -> object:
    return baseline_setting(baseline, model.input_shape) if isinstance(baseline, np.ndarray) else baseline


def _method_text(players: Players, sampling: Sampling) -> str:
    numbering = "from 0, row by row" if isinstance(players, Grid) else "from 0"
    return (
        f"Each case has {players}, and {sampling.budget:,} passes with random masks that keep "
        f"{sampling.keep:.0%} of them. Patches are numbered {numbering}."
    )
