"""The examples of docs/detectors.md run as written, on made-up tiles and with a shipped model."""

import re
import shlex
from pathlib import Path

import numpy as np
from PIL import Image

from interact_ood.detection.detector.calibration import Calibration

PAGE = (Path(__file__).parents[2] / "docs" / "detectors.md").read_text().replace("resnet18", "zoo:ce")


def test_the_examples_run(cli, pictures):
    for seed, (kind, count) in enumerate([("MT_Free", 40), ("MT_Crack", 3)]):
        folder = Path("tiles", kind, "Imgs")
        folder.mkdir(parents=True)
        for number, pixels in enumerate(pictures(count, seed, (60, 40)), 32171):
            Image.fromarray(pixels).save(folder / f"exp3_num_{number}.jpg")
            Image.new("L", (60, 40)).save(folder / f"exp3_num_{number}.png")
    for line in re.findall(r"^interact-ood (.*tiles.*)", PAGE, re.MULTILINE):
        smaller = ["--grid", 4, "--budget", 64] if line.startswith("why") else []
        result = cli(*shlex.split(line), *smaller, code=None)
        assert result.exit_code in (0, 3), result.output
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert len(names["table"].rows) == 3


def test_the_intervals_are_those_of_the_code():
    rows = re.findall(r"^\| (\d+)[^|]*\| ([\d.]+)% to ([\d.]+)% \|$", PAGE, re.MULTILINE)
    assert len(rows) == 3
    for count, low, high in rows:
        rate = Calibration(np.arange(int(count)), 0.05).rate()
        assert (f"{100 * rate.low:.2g}", f"{100 * rate.high:.2g}") == (low, high)
