"""Which parts of a verdict come from the paper, and which are our reading."""

from ..store import Run
from .summary import baseline_text


def settings_note(run: Run, from_summaries: str, ours: str) -> str:
    players, settings = run.header.settings["players"], run.header.settings
    follows = (players.get("grid"), players.get("margin"), players.get("count")) == (8, 1, 12)
    used = "as here" if follows else f"whereas here there are {run.header.about['players']}"
    return (
        f"The supplement of Cheng, Jiang and Li fixes 12 patches from the central 6x6 of an 8x8 grid, {used}. "
        f"From summaries of the paper, which we could not read: the log-odds reward, {from_summaries}. "
        f"Our reading: the baseline ({baseline_text(run)}), the background ({settings['background']}), {ours}."
    )
