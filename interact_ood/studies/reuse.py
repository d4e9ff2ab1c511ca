"""Decide which recorded sections a study need not measure again."""

from pathlib import Path
from typing import Any

from ..models.names import is_users
from ..support.errors import input_error
from .definition import Cell, score_section, trainings
from .migration import is_former, unchecked_code_error, warn_of_unchecked_files
from .results import Result, read_result
from .workspace import Workspace


def reusable_results(workspace: Workspace, cells: list[Cell], folder: Path) -> list[Result]:
    """Return each cell's result in `folder`, with just the sections that can be kept."""
    results = [_reusable(workspace, read_result(folder, cell)) for cell in cells]
    unchecked = [result.cell for result in results if "model" in result.unchecked]
    former = workspace.former_digests
    trained_on_files = [
        cell for cell in unchecked if cell.arm.training and former.training_checks(cell, cell.arm.training)
    ]
    if trained_on_files:
        warn_of_unchecked_files(trained_on_files)
    return results


def _reusable(workspace: Workspace, recorded: Result) -> Result:
    cell = recorded.cell
    result = _unchanged(workspace, recorded)
    if "model" in result.unchecked:
        if cell.arm.training is None:
            return Result(cell, {})  # a given checkpoint may have been read differently, and needs no training
        if _is_trained_by_users_code(cell):
            raise unchecked_code_error(cell)
    if _is_unidentified(workspace, result):
        return Result(cell, {})
    return _without_doubtful_scores(workspace, result)


def _unchanged(workspace: Workspace, recorded: Result) -> Result:
    """Return the result with the sections whose settings, data and checks are as they were."""
    cell = recorded.cell
    result = recorded.matching(workspace.study.sections(cell))
    return result.only([name for name, section in result.sections.items() if _holds(workspace, cell, name, section)])


def _holds(workspace: Workspace, cell: Cell, name: str, section: dict[str, Any]) -> bool:
    if is_former(section):
        return workspace.former_digests.still_holds(cell, name, section)
    if section["data"] != workspace.digests.data(cell)[name]:
        return False
    return name != "model" or workspace.digests.model_checks(cell).hold_for(section["checks"])


def _is_unidentified(workspace: Workspace, result: Result) -> bool:
    """Return whether no calls vouch for a result's model, and it can be measured again without training."""
    cell = result.cell
    if "model" not in result.sections or is_former(result.sections["model"]):
        return False
    identity = workspace.digests.model_checks(cell).identity
    return identity is not None and identity.calls is None and _has_weights(workspace, result)


def _has_weights(workspace: Workspace, result: Result) -> bool:
    cell = result.cell
    if cell.arm.training is None:
        return True
    return workspace.trained_model(cell, result.sections["model"]["weights"], "cpu") is not None


def _is_trained_by_users_code(cell: Cell) -> bool:
    return is_users(cell.model) or any(is_users(training.method) for training in trainings(cell.arm.training))


def _without_doubtful_scores(workspace: Workspace, result: Result) -> Result:
    """Drop withdrawn scores, and the user's own, if measuring them again takes no training.

    A score of the user's may hang on any code or file, so no digest can vouch for it.
    """
    cell = result.cell
    own_scores = result.sections.keys() & {score_section(name) for name in workspace.study.own_scores}
    doubtful = own_scores | result.withdrawn
    if not doubtful:
        return result
    training = cell.arm.training
    if training is None or _has_weights(workspace, result):
        return result.only([name for name in result.sections if name not in doubtful])
    if own_scores:
        raise input_error(
            f"The weights of {cell} are not here, so there is no telling whether your scores still give their "
            f"recorded figures. Put back its folder {workspace.folder(cell, training)}, or move its result file away "
            "to train it again.",
            "To see the recorded figures, use {report_only}.",
            report_only=True,
        )
    return result
