"""How much of the user's images a model's crop keeps out of its view."""

import warnings
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from ..datasets.image_set import ImageSet
from ..datasets.loading import SAMPLE_IMAGE
from ..models.classifier import Classifier
from ..reports.wording import Caution
from ..support.errors import InputError, spell
from ..support.text import some_of

_MUCH = 0.2  # of an image's area
_N_MEASURED = 24  # images of a set


def hidden_share(model: Classifier, images: ImageSet) -> float:
    """Return the share of an image's area that is cut off, as a mean over some images that are spread over the set."""
    steps = model.preprocessing
    if images.shape is not None or steps.uncropped() is steps:
        return 0.0
    shares = []
    for index in np.unique(np.linspace(0, len(images) - 1, _N_MEASURED).astype(int)).tolist():
        with suppress(InputError):  # an unreadable image is named when it is used
            height, width = images[index].shape[:2]
            shares.append(steps.hidden_share(width, height))
    return float(np.mean(shares)) if shares else 0.0


def crop_cautions(model: Classifier, sets: Iterable[ImageSet], with_advice: bool = True) -> list[str]:
    """Return a caution if the crop hides much of the images of any set."""
    shares = {images.name: hidden_share(model, images) for images in sets}
    parts = [f"{share:.0%} in {name}" for name, share in shares.items() if share >= _MUCH]
    if not parts:
        return []
    caution = f"The model's crop hides much of an average image: about {some_of(parts)}."
    if with_advice:
        whole_view = spell("assume", {"crop_mode": "squash", "resize": model.preprocessing.size})
        caution += f" To keep all in view, load the model with {whole_view}."
    return [Caution(caution)]


def warn_of_cropping(model: Classifier, images: ImageSet) -> None:
    """Give the caution as a warning, unless the image is only the package's sample."""
    if images.name != SAMPLE_IMAGE:
        for caution in crop_cautions(model, [images]):
            warnings.warn(caution, stacklevel=4)
