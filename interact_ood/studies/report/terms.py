"""The terms of a study's report. The page defines each where it first uses it, and the details list them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ...games.masking import Colour
from ...interactions import high_orders, low_orders, order_span
from ...reports.table import Table
from ..definition import Study


class Definition(str):
    """A note that defines a term. The page leaves it out of its notes, since it defines terms in place."""


@dataclass(frozen=True)
class Term:
    name: str
    pattern: str  # a regular expression for the words that need this definition
    meaning: str

    def is_in(self, text: str) -> bool:
        return re.search(rf"\b(?:{self.pattern})(?!\w)", text, re.IGNORECASE) is not None


class Glossary:
    """Hands out each of a study's terms once, for the first text that uses it."""

    def __init__(self, study: Study) -> None:
        self._undefined = [*_of_verdicts(), *_of_detection(), *_of_games(study), *_of_readings(study)]
        self._undefined += [*_of_measures(study), *_OF_CUES]

    def new_terms(self, text: str) -> list[Term]:
        """Return the undefined terms of a text, and those that their definitions use."""
        needed: list[Term] = []
        while more := [term for term in self._undefined if term not in needed and term.is_in(text)]:
            needed += more
            text = " ".join(term.meaning for term in more)
        in_order = [term for term in self._undefined if term in needed]
        self._undefined = [term for term in self._undefined if term not in needed]
        return in_order


def definitions_for(study: Study, tables: Mapping[str, Table]) -> list[str]:
    """Return a note for each term that the shown tables use."""
    shown = [table for table in tables.values() if table.columns and table.rows]
    text = " ".join(table._repr_html_() for table in shown)
    return [Definition(f"{term.name}: {term.meaning}") for term in Glossary(study).new_terms(text)]


def mask_text(mask: str | Colour) -> str:
    if isinstance(mask, str):
        return "a blurred copy of the image"
    return "plain grey" if tuple(mask) == (128, 128, 128) else f"the RGB colour {','.join(map(str, mask))}"


def _of_verdicts() -> list[Term]:
    return [
        Term(
            "Interval",
            r"intervals?|level",
            "The range in brackets after a figure, within which its true value probably lies. Its level, 95% or "
            "more, says how sure that is. A change is clear if its interval lies wholly on one side of zero.",
        ),
        Term(
            "Verdict",
            r"verdicts?|inconclusive|holds|fails",
            "A statement holds if the interval lies wholly on the side that it states, and fails if it lies wholly on "
            "the other. Otherwise it is inconclusive: the data cannot tell, which does not mean that there is no "
            "effect.",
        ),
        Term(
            "Negligible",
            r"negligible",
            "Without a clear side, and with the whole interval so close to zero that the study file calls the change "
            "too small to matter.",
        ),
        Term(
            "Control",
            r"controls?",
            "The same test, measured in a second way of our own. It shows whether a result depends on how it is "
            "measured. A result survives if its controls give the same one.",
        ),
        Term(
            "Null",
            r"nulls?",
            "The same change for a second model of the baseline's method. A method's change that is no larger may "
            "not be due to the method.",
        ),
    ]


def _of_detection() -> list[Term]:
    return [
        Term(
            "Logits",
            r"logits?",
            "The network's raw outputs, one for each class. The softmax makes probabilities of them.",
        ),
        Term("Features", r"features", "What the network has computed from an image just before its last layer."),
        Term("Outliers", r"outliers", "Images of no ID class that a method is shown in training."),
        Term("Checkpoint", r"checkpoints?", "A file with the weights of one trained model."),
        Term(
            "Score",
            r"scores?",
            "The number that a model gives each image, by which ID is told from OOD. A method's own score is the one "
            "that it is meant to be used with.",
        ),
        Term("MSP", r"msp", "The maximum softmax probability: a score that is the probability of the likeliest class."),
        Term("Energy score", r"energy", "The logarithm of the summed exponentials of the logits."),
        Term("kNN", r"knn", "A score of how near an image's features are to those of the training images."),
        Term(
            "Probe",
            r"probes?",
            "A linear classifier that learns to tell ID from OOD by a model's features. The main probe learns from "
            "75% of the very OOD set whose rest it is tested on, so it shows what the features allow, and is no "
            "detector for unknown images.",
        ),
        Term(
            "AUROC",
            r"auroc|\d points",
            "The measure of detection: the chance that a random ID image gets a higher score than a random OOD "
            "image. Guessing gives 50%, and 100% is perfect. Unless a set is named, it is the mean over the OOD sets. "
            "A change is in percentage points: from 80% to 82% is +2%, or 2 points.",
        ),
        Term(
            "FPR95",
            r"fpr95",
            "The part of the OOD images that pass for ID when 95% of the ID images do. Lower is better.",
        ),
    ]


def _of_games(study: Study) -> list[Term]:
    grid = study.players
    players = f"Each image is cut into {grid.size} by {grid.size} patches"
    if grid.n_players < grid.size**2:
        rest = "stays visible" if study.background == "keep" else "is hidden"
        players += f", and {grid.n_players} of them are drawn at random. The rest of the image {rest}"
    terms = [
        Term(
            "Mask",
            r"mask|masks|masked|masking",
            "What a hidden patch shows. Interactions are measured by hiding patches in many combinations. Unless "
            f"another is named, the mask is {mask_text(study.mask)}.",
        ),
        Term(
            "Players",
            r"players?|coalitions?",
            f"The patches that are shown or masked in turn. {players}. A set of them is a coalition.",
        ),
    ]
    games = [
        f"The game {name} hides about {1 - game.sampling.keep:.0%} of {game.players.n_players} patches with "
        f"{mask_text(game.mask)}."
        for name, game in study.degrees.items()
    ]
    if games:
        meaning = " ".join(["One way of masking random patches all over the image.", *games])
        terms.append(Term("Game", r"games?|whole-image", meaning))
    return terms


def _of_readings(study: Study) -> list[Term]:
    return [
        Term("Reading", r"readings?|reward", "The number, computed from the logits, whose interactions are measured."),
        Term(
            "Log-odds",
            r"log-odds",
            "The papers' reading: ln(p / (1 - p)), where p is the probability of the image's class. Larger logits "
            "alone raise its high orders, and methods do change the size of the logits.",
        ),
        Term(
            "Centred logit",
            r"centred logit",
            "A reading of our own: the logit of the image's class, less the mean of all logits. The size of the "
            "logits does not change which orders it shows.",
        ),
        Term(
            "Common scale",
            r"common scale",
            "A reading of our own: the log-odds, after the logits of every model and image are scaled to one size "
            f"(a root mean square of {study.logit_scale:g} about their mean).",
        ),
        Term(
            "All centred logits",
            r"all centred logits",
            "A reading of our own: the logits of all classes, each less their mean. It depends neither on the class "
            "nor on the size of the logits.",
        ),
        Term(
            "Additive fit",
            r"additive fit",
            "The log-odds of logits from which all interactions have been removed. It shows the orders that the "
            "softmax makes by itself.",
        ),
    ]


def _of_measures(study: Study) -> list[Term]:
    n_players = study.players.n_players
    if study.sampling:
        profile = "The orders that a model relies on. This study sums them up in the mean degree."
        similarity = "How alike two mean degrees are: the smaller over the larger, so that 1 means equal."
        shape = "Here, the mean degree of all centred logits, which the size of the logits does not affect."
    else:
        profile = "The strength at each order, averaged over the images."
        similarity = (
            "How alike two profiles are, from 0 to 1 for equal ones: the smaller strengths, summed over the orders, "
            "divided by the larger ones (Jaccard's similarity)."
        )
        shape = (
            "A profile divided by its total, so that the overall size of the interactions does not count. The logits' "
            "shape is that under the centred logit."
        )
    return [
        Term(
            "Strength",
            r"strengths|strength (?:at|to)|(?:of|all) strength",
            "How large the interactions of one order are on average, whatever their sign.",
        ),
        Term("Profile", r"profiles?", profile),
        Term(
            "High share, low share",
            r"(?:high|low|high-order|their) share|shares",
            f"The part of all strength that lies at {order_span(high_orders(n_players))}, or at "
            f"{order_span(low_orders(n_players))}, among {n_players} players. The papers measure the shift by these. "
            "A change is in percentage points.",
        ),
        Term(
            "Summed shares",
            r"summed shares",
            "Shares under the log-odds, from the sum of each order's interactions in place of their average. That "
            "favours the middle orders, which have the most interactions.",
        ),
        Term(
            "Log ratio",
            r"log ratio",
            "Our own measure: the logarithm of an image's strength at high orders over that at low orders, averaged "
            "over the images. Every image counts alike in it. A change of +0.69 is a doubling.",
        ),
        Term(
            "Mean degree",
            r"mean degrees?",
            "Our own measure of how many patches act together on average, estimated by masking random patches. It is "
            "1 if their effects only add up. A change is relative: +10% is 1.1 times as high.",
        ),
        Term(
            "Walsh degree",
            r"walsh",
            f"How many of the {n_players} players act together on average, computed exactly under the log-odds. "
            "Noise affects it less than it does the shares.",
        ),
        Term(
            "J(m)",
            r"j\(\w[^)]*\)",
            f"How strongly two players interact when m of the other {n_players - 2} are shown, divided by its mean "
            "over all m. Small m stands for low orders, and large m for high orders.",
        ),
        Term("Similarity", r"similarity|similarities", similarity),
        Term("Shape", r"shape", shape),
        Term(
            "Rank correlation",
            r"rank correlation",
            "Spearman's: +1 if two figures put the methods in the same order, and 0 if they are unrelated.",
        ),
    ]


_OF_CUES = [
    Term(
        "Cue",
        r"cues?",
        "A simple property in which two sets of images can differ: noise, sharpness, brightness, tint, contrast or "
        "saturation.",
    ),
    Term(
        "Matching",
        r"matching|matched|content",
        "Editing the images until the ID set and the OOD set are alike in a cue. What a model still detects once all "
        "cues are matched is called content.",
    ),
]
