"""Check a study's code, sets, trainings and checkpoints before any work starts."""

from itertools import combinations

from ..attribution.cues import FEWEST_IMAGES
from ..datasets.members import shared_images
from ..detection import FITTED_SCORES
from ..models.names import is_users
from ..support.errors import InputError, concerning, input_error, require_known
from ..training.inputs import split_off_validation, starting_model
from ..training.settings import find_method, network_kinds
from .definition import Cell, Study, trainings
from .inputs import StudyInputs
from .workspace import Workspace


def check_study(workspace: Workspace, allow_code: bool) -> None:
    if not allow_code:
        _require_no_code(workspace.study)
    checked = set()
    for cell in workspace.study.cells:
        with concerning(f"[data.{cell.data.label}]"):
            _check_sets(workspace.inputs, cell)
        with concerning(f"[methods.{cell.arm.label}]"):
            without_seed = (cell.data.label, cell.model, cell.arm.label)
            if without_seed not in checked:
                checked.add(without_seed)
                _check_trainings(workspace.inputs, cell)
            workspace.digests.data(cell)  # loads and examines given checkpoints and scores


def _require_no_code(study: Study) -> None:
    methods = [training.method for arm in study.arms for training in trainings(arm.training)]
    code = [name for name in (*study.models, *methods) if is_users(name)] + study.own_scores
    if code:
        raise input_error(
            f"{study.path} names code to run ({code[0]}).", "If you trust it, add {allow_code}.", allow_code=True
        )


def _check_sets(inputs: StudyInputs, cell: Cell) -> None:
    data = cell.data
    id_set = inputs.images(data.dataset)
    other_sets = [inputs.images(name) for name in (*data.kinds, data.outliers) if name]
    for first, second in combinations([id_set, *other_sets], 2):
        if shared_images(first, second):
            raise InputError(
                f"Two of its sets, {first.name} and {second.name}, have the same images. "
                "Give dataset, near, far and outliers different sets."
            )
    if id_set.labels.min() < 0:
        raise input_error(
            f"The ID set {id_set.name} needs a label for every image.",
            "Give {labels} for an array or a table, or a {dataset} with a folder for each class.",
        )
    scores = list(inputs.study.scores)
    if inputs.study.cues:
        scores.append(inputs.study.cues.score)
        for images in (id_set, *map(inputs.images, data.kinds)):
            if len(images) < FEWEST_IMAGES:
                raise InputError(
                    f"Matching cues takes at least {FEWEST_IMAGES} images of each set, and {images.name} has "
                    f"{len(images)}. Use a larger set, or remove the table [cues].",
                    setting="cues",
                )
    fits_a_score = any(name in FITTED_SCORES for name in scores)
    needs_training_set = cell.arm.training is not None or cell.arm.probed or fits_a_score
    if needs_training_set and shared_images(inputs.images(data.dataset, "train"), id_set):
        raise input_error(
            f"{id_set.name} has no training split apart from its test images.",
            "Give a {dataset} that has both, such as a folder with train/ and test/.",
        )


def _check_trainings(inputs: StudyInputs, cell: Cell) -> None:
    """Take the first steps of each training, for the errors that they raise."""
    for training in trainings(cell.arm.training):
        images = inputs.images(cell.data.dataset, "train")
        kind = find_method(training.method)
        inputs.method_and_recipe(cell, training)
        split_off_validation(images, training.limit, validation=0, by_class=kind.uses_labels)
        inputs.outliers(cell, training)
        if training is cell.arm.training and "logits" in cell.arm.loading:
            logit_functions = network_kinds()[kind.network_kind].logit_functions
            require_known("logits", cell.arm.loading["logits"], logit_functions, "logit function")
        if training.start is None:
            size = starting_model(cell.model, images).preprocessing.size
            inputs.study.players.player_map(size, size)
