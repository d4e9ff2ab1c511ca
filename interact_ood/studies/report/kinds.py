"""The kinds of claim that a study judges: whose each is, and how it is tested, in words."""

from dataclasses import dataclass

CHENG = "Cheng, Jiang and Li"
DU = "Du, Sun and Li"


@dataclass(frozen=True)
class Kind:
    """One kind of claim.

    Attributes:
        name: What the table "claims" has in its column `kind`.
        authors: Who claims it, or None if the test is our own.
        test: What is measured, and which controls stand beside it.
        is_change: Whether it compares a method with the baseline.
        needs_profiles: Whether the papers claim it only of exact profiles, so that a test by mean degrees is ours.
    """

    name: str
    authors: str | None
    test: str
    is_change: bool = True
    needs_profiles: bool = False


_SIZE_CONTROLS = "The controls take the size of the logits out."
_AUROC_TEST = "The effect is the change in AUROC with each method's own score. The control uses the energy score."
_SHAPE_CONTROLS = "The controls compare the shape alone."

DETECTION = Kind("detection", CHENG, _AUROC_TEST)
SHIFT = Kind(
    "shift",
    CHENG,
    f"It holds if, under the log-odds, the high share rises and the low share falls. {_SIZE_CONTROLS}",
)
SHIFT_BY_DEGREE = Kind(
    "shift in mean degree", None, f"The effect is the change in the mean degree, under the log-odds. {_SIZE_CONTROLS}"
)
SHIFT_BY_RATIO = Kind(
    "shift in log ratio", None, f"The effect is the change in the log ratio, under the log-odds. {_SIZE_CONTROLS}"
)
WHOLE_IMAGE = Kind(
    "whole image", None, f"The effect is the change in the mean degree, under the log-odds. {_SIZE_CONTROLS}"
)
_PENALTY_TEST = f"{_AUROC_TEST} The study file sets how large a loss counts as ruining detection."
HIGH_PENALTY = Kind("penalty on high orders", CHENG, _PENALTY_TEST)
LOW_PENALTY = Kind("penalty on low orders", CHENG, _PENALTY_TEST)
PENALTY_AIM = Kind(
    "aim of a penalty",
    CHENG,
    f"It checks that the penalty moves the orders as it is meant to, under the log-odds. {_SIZE_CONTROLS}",
    needs_profiles=True,
)
NEAR_AND_FAR = Kind(
    "near and far",
    CHENG,
    f"The effect is the similarity of near-OOD to ID, less that of far-OOD. {_SHAPE_CONTROLS}",
    is_change=False,
    needs_profiles=True,
)
LESS_SIMILAR = Kind(
    "similarity",
    CHENG,
    f"It holds if the similarity to ID falls, both for near-OOD and for far-OOD. {_SHAPE_CONTROLS}",
    needs_profiles=True,
)
STABILITY = Kind(
    "stability",
    CHENG,
    f"The effect is the similarity of two measurements of the baseline. The bound is ours. {_SIZE_CONTROLS}",
    is_change=False,
    needs_profiles=True,
)
LABELS = Kind(
    "labels",
    DU,
    "The effect is the change in a probe's AUROC from the model without labels. The controls use other detectors.",
    is_change=False,
)
LABELS_NEAR = Kind(
    "labels on near-OOD",
    DU,
    "The effect is what labels add to a probe's AUROC on near-OOD, less what they add on far-OOD.",
    is_change=False,
)
LABELS_SHIFT = Kind(
    "labels and orders",
    None,
    "The shift is tested from the model without labels to the one with them.",
    is_change=False,
)
PREDICTION = Kind(
    "prediction",
    None,
    "If high orders cause good detection, methods with more of them should detect better. The effect is a rank "
    "correlation over the methods, and it takes five methods to give it an interval.",
    is_change=False,
)

# The conclusion rests on the main kinds.
MAIN_KINDS = (DETECTION, SHIFT, SHIFT_BY_DEGREE, HIGH_PENALTY, LOW_PENALTY, LABELS)
_FURTHER_KINDS = (
    SHIFT_BY_RATIO,
    WHOLE_IMAGE,
    PENALTY_AIM,
    NEAR_AND_FAR,
    LESS_SIMILAR,
    STABILITY,
    LABELS_NEAR,
    LABELS_SHIFT,
    PREDICTION,
)
KINDS = {kind.name: kind for kind in (*MAIN_KINDS, *_FURTHER_KINDS)}
