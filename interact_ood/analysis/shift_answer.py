"""What `compare` says first, of exact and of sampled runs: two sentences, and the caveats on seeds and intervals."""

from collections.abc import Mapping

from ..reports.intervals import level_text
from ..reports.wording import Caution
from ..support.text import listed
from .verdicts import HOLDS, INCONCLUSIVE, REVERSED

MIXED = "mixed"  # the scale-free controls give different verdicts


def _clauses(verdicts: Mapping[str, str], what: str) -> str:
    """`what` completes the first clause only."""
    clauses = []
    for judged in (HOLDS, REVERSED, MIXED, INCONCLUSIVE):
        if names := [name for name, found in verdicts.items() if found == judged]:
            who, rely = listed(names), "rely" if names[1:] else "relies"
            wording = {
                HOLDS: f"{who} {rely} more {what}",
                REVERSED: f"{who} {rely} less {what}",
                MIXED: f"for {who} it depends on how",
                INCONCLUSIVE: f"it is unclear whether {who} {rely} more {what}" if what else f"for {who} it is unclear",
            }
            clauses.append(wording[judged].strip())
            what = ""
    return "; ".join(clauses)


def shift_answer(base: str, plain: Mapping[str, str], free: Mapping[str, str]) -> list[str]:
    """From each method's verdict under the runs' reward, and without the effect of the logits' scale."""
    opening = _clauses(plain, f"than {base} on many patches acting together")
    if opening.startswith("it is unclear whether"):
        opening = opening.replace("it", "It", 1)
    answer = [f"{opening}."]
    if free:
        outcome = "the answer is the same" if free == plain else _clauses(free, "")
        answer.append(f"The mere size of the logits can affect this. With that taken out, {outcome}.")
    return answer


def seed_cautions(seeds: Mapping[str, int]) -> list[str]:
    """The baseline comes first."""
    (_, of_base), *others = seeds.items()
    single, cautions = [name for name, count in others if count == 1], []
    if of_base == 1 and single:
        which = "With one seed each" if len(single) == len(others) else f"For {listed(single)}, with one seed"
        cautions.append(f"{which}, this is about these checkpoints, not about the methods that trained them.")
    if lone := (single if of_base > 1 else list(seeds)[:1] * (len(single) < len(others))):
        cautions.append(f"The one seed of {listed(lone)} is assumed to vary like the other side's.")
    return list(map(Caution, cautions))


def interval_text(seeds: Mapping[str, int], level: float) -> str:
    base, *counts = seeds.values()
    units = dict.fromkeys("seeds and images" if max(base, count) > 1 else "images" for count in counts)
    return f"{level_text(level)} intervals over {', or over '.join(units)}"


def interval_notes(seeds: Mapping[str, int], level: float) -> list[str]:
    base, *counts = seeds.values()
    together = f", so that those of {len(counts)} methods hold together at 95%" * (len(counts) > 1)
    notes: list[str] = [Caution(f"Brackets beside verdicts are {interval_text(seeds, level)}{together}.")]
    if base == 1 and 1 in counts:
        notes.append("Between single runs, intervals are from a paired bootstrap over images.")
    if max(base, *counts) > 1:
        notes.append(
            "With several seeds, intervals allow for other seeds and other images at once, and are never narrower "
            "than for either alone. Seeds pair up in the order given, unless the groups differ in size."
        )
    return notes + ["The correction for several methods is Bonferroni's."] * (len(counts) > 1)
