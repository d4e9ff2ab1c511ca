"""Write the pages that come from the code and from result files, the tutorial's notebook, and engine.png.

python docs/build.py
"""

import json
import re
import runpy
from pathlib import Path

import nbformat
import numpy as np
import torch
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure
from writers.commands import commands_page
from writers.formats import formats_page
from writers.library import library_page
from writers.training_methods import training_methods_page

import interact_ood
from interact_ood.engine.planning.plan import masks_of
from interact_ood.engine.planning.program import Program
from interact_ood.engine.recording.recorder import record
from interact_ood.games.masking import Masking
from interact_ood.reports.figure_files import save_figure

DOCS = Path(__file__).parent
EXPERIMENTS = DOCS.parent / "experiments"


def results(name):
    return json.loads((EXPERIMENTS / "results" / f"{name}.json").read_text())


def benchmarks():
    engine, kills, commands, sampling = map(results, ("engine", "kills", "commands", "sampling"))
    fits = [record for record in sampling["records"] if record["measure"] != "faithfulness"]
    templates = Environment(
        loader=FileSystemLoader(DOCS), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return templates.get_template("benchmarks.md.jinja").render(
        engine=engine,
        first=next(iter(engine["rows"].values())),
        commands=commands,
        more_commands=results("commands-avx2"),
        sampling=sampling,
        leads=[np.mean(record["interact-ood"]) - np.mean(record["earlier"]) for record in fits],
        command_tables=runpy.run_path(str(EXPERIMENTS / "benchmark_commands.py")),
        engine_script=runpy.run_path(str(EXPERIMENTS / "benchmark_engine.py")),
        cues=runpy.run_path(str(EXPERIMENTS / "benchmark_cues.py"))["tables"](),
        table=lambda name: (EXPERIMENTS / "results" / "tables" / f"{name}.md").read_text(encoding="utf-8"),
        stops=sum(count for job in kills.values() for way, count in job.items() if way != "finished runs"),
    )


def notebook():
    """The tutorial, which here also shows each figure that it saves."""
    parts = re.split(r"```python\n(.*?)```", (DOCS / "tutorial.md").read_text(encoding="utf-8"), flags=re.DOTALL)
    cells = []
    for place, text in enumerate(parts):
        text = re.sub(r'^(\w+)\.save\(".*\.png"\)$', r"\g<0>\n\1.plot();", text.strip(), flags=re.MULTILINE)
        new_cell = nbformat.v4.new_code_cell if place % 2 else nbformat.v4.new_markdown_cell
        cells.append(new_cell(text, id=f"part-{place}"))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})) + "\n"


PAGES = {
    "reference/commands.md": commands_page,
    "reference/library.md": library_page,
    "reference/training-methods.md": training_methods_page,
    "formats.md": formats_page,
    "benchmarks.md": benchmarks,
    "tutorial.ipynb": notebook,
}


@torch.no_grad()
def engine_figure():
    """How many players each position of CIFAR ResNet-18 depends on, as the planner sees it."""
    model = interact_ood.load_model("resnet18", untrained=True, input_size=32, device="cpu")
    blank = np.zeros((3, 32, 32))
    of_one_image = record(model, torch.zeros(1, 3, 32, 32))
    of_two_images = record(model, torch.zeros(2, 3, 32, 32))
    program = Program(of_one_image, torch.device("cpu"), lambda: of_two_images)
    masks = masks_of(program, Masking(blank, blank, interact_ood.Grid().player_map(32, 32)).player_bits)
    convolutions = [getattr(step.operation, "conv", None) for step in program.steps]
    layers = [0, *(value for value, conv in enumerate(convolutions, start=1) if conv and conv.taps > 1)]
    figure = Figure(figsize=(10.5, 2.5), layout="constrained")
    for ax, depth in zip(figure.subplots(1, 5), (0, 4, 7, 10, 14), strict=True):
        counts = np.bitwise_count(masks[layers[depth]]).astype(int)
        image = ax.imshow(counts, vmin=0, vmax=12, cmap="cividis")
        ax.set(xticks=[], yticks=[], xlabel=f"{np.mean(2.0**counts):,.1f} of 4,096 values")
        ax.set_title(f"convolution {depth}" if depth else "image", fontsize="medium")
    figure.colorbar(image, ax=figure.axes, label="players in reach", shrink=0.8, ticks=range(0, 13, 3))
    return figure


if __name__ == "__main__":
    for name, text in PAGES.items():
        (DOCS / name).write_text(text(), encoding="utf-8")
    save_figure(engine_figure(), DOCS / "engine.png")
