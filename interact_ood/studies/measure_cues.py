"""Measure the sections of a result that say what a model's score reacts to."""

from pathlib import Path

from ..analysis.cues.cues import cues
from ..detection.resolving import may_need_training
from ..models.classifier import Classifier
from .definition import Data, Section
from .inputs import StudyInputs
from .results import rounded


def measure_cues(
    inputs: StudyInputs, data: Data, name: str, model: Classifier, folder: Path, progress: bool
) -> Section:
    """Return the section of one OOD set. Its run is kept in `folder`."""
    study = inputs.study
    assert study.cues is not None
    needs_training = may_need_training(study.cues.score, model)
    report = cues(
        model,
        inputs.images(data.dataset),
        {name: inputs.images(name)},
        score=study.cues.score,
        training_images=inputs.images(data.dataset, "train") if needs_training else None,
        train_limit=study.cues.train_limit,
        limit=study.cues.images,
        seed=study.players.seed,
        out=folder,
        progress=progress,
    )
    (row,) = report["sets"].rows
    (game,) = report.arrays.values()
    (run,) = report.facts["runs"].values()
    gaps = {cue["cue"]: [cue["gap_before"], cue["gap_after"]] for cue in report["cues"].rows}
    return {
        "run": Path(run).name,
        "images": min(row["id_images"], row["images"]),
        "gaps": {cue: None if None in gap else rounded(gap) for cue, gap in gaps.items()},
        "aurocs": rounded(game),
    }
