"""The rows that say what each method's score reacts to, and how much of its gain is left once that is matched."""

import numpy as np

from ...analysis.cues.gaps import Gap
from ...analysis.cues.split import Gains, Split
from ...analysis.cues.tables import cue_rows, gain_cue_rows, gain_rows, set_row
from ..definition import cue_section
from .detection_rows import NamedRows
from .evidence import Evidence, Seeds, over_seeds_and_images


def _split(seeds: Seeds, section: str) -> Split:
    stored = seeds[0].sections[section]  # all seeds have the same edits
    gaps = {cue: Gap(*(gap or (None, None))) for cue, gap in stored["gaps"].items()}
    return Split(np.array([result.array(section, "aurocs") for result in seeds]), gaps, stored["images"])


def study_cue_rows(evidence: Evidence) -> NamedRows:
    if evidence.study.cues is None:
        return
    seeds = evidence.methods
    for name in evidence.data.kinds:
        splits = {method: _split(seeds[method], cue_section(name)) for method in evidence.finished}
        for method, split in splits.items():
            key = {"method": method, "set": name}
            yield "cue_sets", key | set_row(split) | {"over": over_seeds_and_images(seeds[method])}
            for row in cue_rows(split):
                yield "cues", key | row
        if evidence.baseline in splits and len(splits) > 1:
            gains = Gains(splits)
            for method, row in gain_rows(gains).items():
                over = over_seeds_and_images(seeds[evidence.baseline], seeds[method])
                yield "cue_gains", {"method": method, "set": name} | row | {"over": over}
            for method, row in gain_cue_rows(gains):
                yield "gain_cues", {"method": method, "set": name} | row
