"""What `cues` says in words. A cue is named only if its interval allows for all the cues that were tried."""

from collections.abc import Mapping, Sequence

from ...reports.intervals import Estimate
from ...reports.table import Table
from ...support.text import listed
from .results import SetResult
from .split import ALL_CUES, CONTENT, SMALLEST_NAMED, TOTAL, Gains, Split, is_clear

CHANCE = 0.5
_MOST_MODELS_IN_WORDS = 2
_MOST_OF_THE_ID_SET = 0.5
_NUMBER_WORDS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def points(share: float, digits: int = 0) -> str:
    return f"{round(100 * share, digits) + 0:.{digits}f}"  # adding 0 takes the sign from -0.0


def points_with_interval(estimate: Estimate, origin: float = 0, sign: int = 1) -> str:
    """Return text such as "21 [17, 25]". It has a decimal where whole points would hide on which side of 0 it lies."""
    assert estimate.low is not None
    assert estimate.high is not None
    value = sign * (estimate.value - origin)
    low, high = sorted(sign * (end - origin) for end in (estimate.low, estimate.high))
    digits = 1 if min(abs(low), abs(high)) < 0.01 or high - low < 0.02 else 0
    return f"{points(value, digits)} [{points(low, digits)}, {points(high, digits)}]"


def _named(split: Split, sign: int) -> dict[str, Estimate]:
    """Return the named cues whose effects have that sign, the largest first."""
    effects = {cue: split.estimate(cue) for cue in split.cues if split.is_named(cue)}
    by_size = sorted(effects.items(), key=lambda item: -abs(item[1].value))
    return {cue: effect for cue, effect in by_size if effect.sign == sign}


def _sources(effects: Mapping[str, Estimate]) -> str:
    """Return a clause such as "21 [17, 25] come from brightness and 4 [2, 6] from contrast"."""
    clauses: list[str] = []
    for cue, effect in effects.items():
        clauses.append(f"{points_with_interval(effect)} {'from' if clauses else 'come from'} {cue}")
    return listed(clauses)


def _split_sentence(lead: str, split: Split, total: float) -> str:
    effects = _named(split, 1)
    together = split.estimate(ALL_CUES)
    if not effects and together.sign > 0 and is_clear(together):
        return f"{lead}, {points_with_interval(together)} come from the cues together, though no single one is clear."
    sentence = f"{lead}, {_sources(effects) or 'none clearly comes from a cue'}."
    if sum(round(100 * effect.value) for effect in effects.values()) > round(100 * total):
        sentence += " That is more than all of them, since the other parts add up to less than zero."
    return sentence


def _all_matched(split: Split) -> str:
    if len(split.cues) == 1:
        return f"With {split.cues[0]} matched"
    count = _NUMBER_WORDS[len(split.cues)]
    if split.unmatched:
        return f"With the {count} cues that could be matched"
    return "With both cues matched" if len(split.cues) == 2 else f"With all {count} cues matched"


def _unmatched_sentences(result: SetResult) -> list[str]:
    sentences = []
    for cue in result.main.unmatched:
        gap = result.gaps[cue]
        if gap.before is None:
            reason = "most images of one set have none"
        else:
            reason = (
                f"editing took the gap between the sets from {gap.before:.2f} standard deviations to {gap.after:.2f}"
            )
        sentences.append(f"There is no figure for {cue}, which stays in the content: {reason}.")
    return sentences


def _auroc_sentences(result: SetResult) -> list[str]:
    split = result.of_auroc
    auroc = result.auroc
    assert auroc.low is not None
    assert auroc.high is not None
    helping = _named(split, 1)
    if auroc.low > CHANCE:
        lead = f"Of the {points(auroc.value - CHANCE)} points above chance"
        sentences = [
            f"On {result.set} the AUROC is {points(auroc.value)}, where 50 is chance and 100 is perfect.",
            _split_sentence(lead, split, auroc.value - CHANCE),
        ]
    else:
        where = "below chance" if auroc.high < CHANCE else "which these images cannot tell from chance"
        sentences = [f"On {result.set} the AUROC is {points_with_interval(auroc)}, {where}."]
        sentences += [f"It owes {points_with_interval(effect)} points to {cue}." for cue, effect in helping.items()]
    for cue, effect in _named(split, -1).items():
        sentences.append(
            f"It loses {points_with_interval(effect, sign=-1)} points by {cue}, which works against the detector."
        )
    if not split.cues:
        return sentences

    matched = split.estimate(CONTENT).clipped()
    assert matched.low is not None
    assert matched.high is not None
    has_content = matched.low > CHANCE + SMALLEST_NAMED
    if has_content and auroc.low > CHANCE and matched.value <= auroc.value:
        left = f"{points_with_interval(matched, CHANCE)} are left for content"
    elif has_content:
        left = f"content alone gives {points_with_interval(matched, CHANCE)} points above chance"
    elif matched.high < CHANCE - SMALLEST_NAMED:
        left = f"the AUROC is {points_with_interval(matched)}, so content works against the detector"
    else:
        left = f"the AUROC is {points_with_interval(matched)}, so nothing is clearly left for content"
    return [*sentences, f"{_all_matched(split)}, {left}."]


def _alarm_sentences(result: SetResult) -> list[str]:
    split = result.of_flagged
    of_id, of_new = result.flagged
    sentences = [
        f"The detector flags {of_new.value:.0%} of {result.set}, against {of_id.value:.0%} of {result.id_set}."
    ]
    excess = split.estimate(TOTAL)
    causes = _named(split, 1)
    if excess.sign > 0:
        lead = f"Of those {points(excess.value)} points of extra false alarms"
        sentences.append(_split_sentence(lead, split, excess.value))
    else:
        sentences.append(f"That is no clear rise in false alarms: {points_with_interval(excess)} points.")
        sentences += [f"By itself, {cue} adds {points_with_interval(effect)} points." for cue, effect in causes.items()]
    for cue, effect in _named(split, -1).items():
        sentences.append(f"It flags {points_with_interval(effect, sign=-1)} points fewer because of {cue}.")
    if not split.cues or excess.sign <= 0:
        return sentences

    left = split.estimate(CONTENT).clipped(-1, 1)
    matched_id, matched_new = result.flagged_if_matched
    rest = "are left that no cue explains" if left.sign > 0 else "are left, which is no clear excess"
    sentences.append(
        f"{_all_matched(split)}, it flags {matched_new:.0%} of {result.set} and {matched_id:.0%} of {result.id_set}, "
        f"so {points_with_interval(left)} points {rest}."
    )
    if matched_id > _MOST_OF_THE_ID_SET:
        sentences.append(
            "The edits alone get most ID images flagged. So the cues are enough to cause these alarms, but another "
            "cause would hardly show beside them."
        )
    return sentences


def set_answer(result: SetResult, with_model: bool) -> str:
    sentences = _alarm_sentences(result) if result.is_shifted else _auroc_sentences(result)
    text = " ".join([*sentences, *_unmatched_sentences(result)])
    return f"{result.model}: {text}" if with_model else text


def gain_answer(name: str, gains: Gains) -> str:
    """Say how much of each clear gain on one set survives matching."""
    first = next(iter(gains.splits))
    totals = gains.of(TOTAL)
    contents = gains.of(CONTENT)
    sentences = []
    for model, total in totals.items():
        if total.sign > 0:
            left = points_with_interval(contents[model])
            if contents[model].sign > 0:
                fate = f"and by {left} with the cues matched"
            else:
                fate = f"but with the cues matched its lead is not clear: {left}"
            sentences.append(f"{model} beats it by {points_with_interval(total)} points of AUROC, {fate}.")
    for sign, verdict in ((-1, "does clearly better than"), (0, "does not clearly differ from")):
        models = [model for model, total in totals.items() if total.sign == sign]
        if models:
            sentences.append(f"The baseline {verdict} {listed(models)}.")
    return f"On {name}, the baseline is {first}. {' '.join(sentences)}"


def cues_answer(results: Sequence[SetResult], gains: Mapping[str, Gains]) -> tuple[list[str], list[str]]:
    """Return the answer, and all findings. Of many models, the answer has only the gains."""
    n_models = len({result.model for result in results})
    of_gains = [gain_answer(name, of_set) for name, of_set in gains.items()]
    of_sets = [set_answer(result, with_model=n_models > 1) for result in results]
    is_said = [n_models <= _MOST_MODELS_IN_WORDS or result.set not in gains for result in results]
    said = [sentence for sentence, wanted in zip(of_sets, is_said, strict=True) if wanted]
    return [*said, *of_gains], [*of_sets, *of_gains]


def dividend_findings(dividends: Table, with_model: bool) -> list[str]:
    """Name the largest clear dividend of several cues, for each model and set."""
    findings: dict[tuple[str, str], str] = {}
    for row in dividends.where(named=True).rows:
        dividend = row["dividend"]
        size = points_with_interval(dividend, sign=dividend.sign)
        side = "more" if dividend.sign > 0 else "less"
        finding = f"On {row['set']}, {row['cues']} act together: they give {size} points {side} than their parts."
        findings.setdefault((row["model"], row["set"]), f"{row['model']}: {finding}" if with_model else finding)
    return list(findings.values())
