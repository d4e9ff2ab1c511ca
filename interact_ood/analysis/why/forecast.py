"""What `why` says of its cost, before it pays it."""

from ...attribution.forecast import announce, duration_text, grid_hint, pass_seconds
from ...attribution.regions import known_player_count
from ...datasets.image_set import ImageSet
from ...detection.binding import Binder
from ...support.errors import spell
from ...support.evaluation_mode import Evaluation
from ...support.text import counted
from .answer import survey_text
from .cases import Examiner, case_passes
from .examination import Examination
from .games import Games

_LONG_WAIT = 120  # seconds


def announce_work(binder: Binder, sets: list[ImageSet], limit: int | None, games: Games, n_cases: int) -> None:
    """Say how long the groups and the cases should take, going by a few passes of the unmodified model."""
    outputs = binder.outputs
    model = binder.model
    read = outputs.reader("features" if model.is_backbone else "logits")
    with Evaluation(model, outputs.like.device):
        seconds = pass_seconds(read, outputs.sample)
    parts = []
    if binder.training:
        count = len(binder.training.chosen)
        parts.append(f"{duration_text(count * seconds)} for {counted(count, 'training image')}, unless they are cached")
    if sets:
        count = sum(min(len(images), limit or len(images)) for images in sets)
        parts.append(f"{duration_text(count * seconds)} for the groups in {counted(count, 'image')}")
    if n_cases:
        passes = n_cases * case_passes(games.sampling, known_player_count(games.players), with_control=bool(sets))
        parts.append(f"{duration_text(passes * seconds)} for {counted(n_cases, 'case')}")
    sentences = [f"Expected time: {'; '.join(parts)}."]
    if n_cases:
        sentences.append(grid_hint(model, games.players))
    announce(" ".join(filter(None, sentences)))


def announce_cases(examination: Examination, examiner: Examiner, n_cases: int) -> None:
    """Before a long wait for the cases, say what is known already."""
    engine = examiner.reward.engine
    n_players = known_player_count(examiner.patches.players)
    passes = n_cases * case_passes(examiner.sampling, n_players, with_control=bool(examiner.sets))
    seconds = passes * pass_seconds(engine.forward, engine.sample)
    if seconds < _LONG_WAIT or not examination.surveys:
        return
    for survey in examination.surveys:
        announce(survey_text(survey))
    announce(
        f"Next come {counted(n_cases, 'case')}, in {duration_text(seconds)}. {spell('cases', 0)} gives only groups."
    )
