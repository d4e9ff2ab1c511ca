"""The sections of a study's page that hold its figures and tables, with what a reader must know of each table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    """One section. It is left out of a study that has none of its figures and tables.

    Attributes:
        figures: By their names in `study_figures`.
        tables: By their names in the report, each with the sentences that go before it.
    """

    anchor: str
    heading: str
    introduction: str
    figures: tuple[str, ...]
    tables: dict[str, str]


SECTIONS = (
    Section(
        "detection",
        "How well each method detects",
        "Accuracy is the part of the ID test images that a model classifies correctly. It stands beside detection, "
        "since a model that classifies worse often detects worse too.",
        ("detection",),
        {
            "detection": "",
            "by_set": "A mean over the OOD sets can hide a set on which a method does badly.",
            "scores": "These are the further scores that the study file asks for. No claim is judged by them.",
            "published": "The paper's models were trained and tested differently, as the last column says, so the "
            "figures are only a rough guide to each other.",
            "sets": "",
        },
    ),
    Section(
        "orders",
        "Which orders each method relies on",
        "A shift that appears under only one reading may be an effect of that reading, so each figure is given under "
        "several.",
        ("profiles", "degrees", "shift", "prediction", "examples"),
        {"shares": "", "degrees": "", "ratios": "", "walsh": "", "profiles": ""},
    ),
    Section(
        "whole-image",
        "Orders on the whole image",
        "Here every patch of the image takes part. There are then too many interactions to compute, so the mean "
        "degree stands for them. A change that appears in only one game may be the model's response to that masking.",
        ("whole-image",),
        {"whole_image": ""},
    ),
    Section(
        "penalties",
        "What the penalties act on",
        "A penalty does not compute interactions. It shows the model a random part of an image, then a larger part, "
        "and takes the change in the logits between the two. It trains the model to make that change favour no class. "
        "From 70% of the image to all of it, the change is largely due to high orders, and from none to 30% it is due "
        "to low orders. The weight of a penalty says how much it counts in training.",
        ("pairs",),
        {
            "penalties": "Three columns describe that change on test images. The first is how much the log-odds of "
            "the true class rise. The certainty is what the penalty lowers: 0% if the change favours no class, and "
            "100% if it favours just one (1 less the entropy of its softmax, over the largest possible). The third is "
            "how often the change favours the true class most. The other columns show what that does to the model.",
            "pairs": "",
        },
    ),
    Section(
        "cues",
        "What detection rests on",
        "A model may tell two sets apart by a cue alone, for example because one set is darker. Matching the cues "
        "shows how much of the AUROC is due to them. The papers claim nothing about this.",
        (),
        {
            "cue_sets": "The matched AUROC is what is left when all cues are matched. The rest is from cues.",
            "cue_gains": "A gain is a method's AUROC less the baseline's. The part from content is the gain that is "
            "left when all cues are matched.",
            "cues": "A cue's effect is the AUROC that is lost by matching it. It is clear if it is at least half a "
            "point and chance does not explain it. The gap is how far the sets differ in the cue, before and after "
            "matching.",
            "gain_cues": "",
        },
    ),
    Section(
        "similarity",
        "How alike two measurements are",
        "The papers claim that interactions on far-OOD images differ more from those on ID images than near-OOD "
        "ones do. They also claim that the choice of patches hardly matters.",
        ("similarity",),
        {
            "similarity": "Noise alone keeps a similarity below 1. The last column shows by how much: it compares "
            "two halves of the ID images.",
            "stability": "The same ID images are measured again: with another random draw, and on another grid of "
            "patches. The first two columns compare averages over the images, and the next two compare each image "
            "with itself. The last compares two different images, as a yardstick.",
        },
    ),
    Section(
        "labels",
        "What class labels add",
        "Du, Sun and Li judge the two spectral methods by what detectors can make of their features.",
        (),
        {"probes": "Their figures are for ResNet-18 after 200 epochs, with Textures as the only far-OOD set."},
    ),
    Section("models", "Every model", "These are the figures of each seed, without intervals.", (), {"models": ""}),
)
