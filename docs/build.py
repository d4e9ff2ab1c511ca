"""Write the pages that come from the code and from result files, the tutorial's notebook, and engine.png.

python docs/build.py
"""

import dataclasses
import inspect
import json
import re
import runpy
from importlib import import_module
from pathlib import Path

import click
import nbformat
import numpy as np
import torch
from interact_ood_cli import main as command_line
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

import interact_ood
from interact_ood.engine.planning.plan import masks_of
from interact_ood.engine.planning.program import Program
from interact_ood.engine.recording.recorder import record
from interact_ood.games.masking import Masking
from interact_ood.reports.figure_files import save_figure
from interact_ood.training import METHODS
from interact_ood.training.recipe import Recipe
from interact_ood.training.settings import find_method

DOCS = Path(__file__).parent
EXPERIMENTS = DOCS.parent / "experiments"
# Each heading gets the docstrings of the modules that do what it describes.
TOPICS = {
    "Scores": ["detection"],
    "Image sets": ["datasets"],
    "Checkpoints": ["models.checkpoints", "models.layouts", "models.switches"],
    "Study files": ["studies.study_file"],
    "Claims": ["studies.report.claims"],
}
BUILT_BY_USERS = ("Cue", "Game", "Grid", "LabelMap", "Superpixels", "HarsanyiAttribution", "SpectralGraph")
FORMATS = {
    "Runs": ["store.format"],
    "While a run is written": ["store"],
    "Checkpoints": ["models.trained"],
    "Detectors": ["detection.detector.format"],
    "Study results": ["studies.results"],
}


def command_sections(group, context):
    for name, command in sorted(group.commands.items()):
        inner = click.Context(command, context, name, terminal_width=116, max_content_width=116)
        if isinstance(command, click.Group):
            yield from command_sections(command, inner)
        else:
            yield f"### {inner.command_path}\n\n```text\n{command.get_help(inner)}\n```"


def call(name, function):
    """Without annotations, whose spelling changes with the versions of libraries."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return name + re.sub(r"<[^>]*>", "...", str(inspect.Signature(parameters)))


def list_item(code, text):
    return f"- `{code}`: {text}" if text else f"- `{code}`"


def member_line(name, member):
    summary = (member.__doc__ or "").strip().partition("\n")[0]
    return list_item(call(name, member) if inspect.isfunction(member) else name, summary)


def member_lines(public_class):
    for owner in public_class.__mro__:
        if not owner.__module__.startswith("interact_ood"):
            continue
        for name, member in vars(owner).items():
            if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
                yield member_line(name, member)


def library_section(name):
    public = getattr(interact_ood, name)
    parts = [f"### {name}"]
    if not inspect.isclass(public) or name in BUILT_BY_USERS:
        parts.append(f"`{call(name, public)}`")
    parts.append(f"```text\n{inspect.getdoc(public)}\n```")
    if inspect.isclass(public):
        parts.append("\n".join(member_lines(public)))
    return "\n\n".join(filter(None, parts))


def topic_sections(topics):
    for heading, modules in topics.items():
        texts = [inspect.getdoc(import_module(f"interact_ood.{name}")) for name in modules]
        yield "\n\n".join([f"## {heading}", *texts])


def settings_text(constants):
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}" for name, value in constants.items()
    )


def method_sections():
    by_module = {}
    for method in map(find_method, METHODS):
        constants = {field.name: field.default for field in dataclasses.fields(method)} | method.official(10, False)
        listed = settings_text(
            {name: value for name, value in constants.items() if vars(Recipe()).get(name, ()) != value}
        )
        by_module.setdefault(inspect.getmodule(method), []).append(list_item(method.name, listed))
    yield (
        "## Training methods\n\nUnder each are its constants, and where its official recipe for ten classes departs "
        f"from OpenOOD's: {settings_text(vars(Recipe()))}."
    )
    for module, lines in by_module.items():
        yield f"### {module.__name__.rpartition('.')[2]}\n\n{inspect.getdoc(module)}\n\n" + "\n".join(lines)


def page(title, introduction, parts):
    return "\n\n".join([f"# {title}", "<!-- Written by docs/build.py. -->", introduction, *parts]) + "\n"


def reference():
    context = click.Context(command_line, info_name="interact-ood", **command_line.context_settings)
    headings = "Commands", "Library", *TOPICS, "Training methods"
    contents = ", ".join(f"[{name}](#{name.lower().replace(' ', '-')})" for name in headings)
    library = map(library_section, sorted(interact_ood.__all__, key=str.lower))
    parts = ["## Commands", *command_sections(command_line, context), "## Library", *library]
    return page("Reference", f"{contents}.", [*parts, *topic_sections(TOPICS), *method_sections()])


def formats():
    return page("File formats", "Every later version of interact-ood will open these files.", topic_sections(FORMATS))


def benchmarks():
    engine, kills = (json.loads((EXPERIMENTS / "results" / f"{name}.json").read_text()) for name in ("engine", "kills"))
    commands = EXPERIMENTS / "results" / "commands.json"
    templates = Environment(
        loader=FileSystemLoader(DOCS), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return templates.get_template("benchmarks.md.jinja").render(
        engine=engine,
        first=next(iter(engine["rows"].values())),
        commands=json.loads(commands.read_text()) if commands.exists() else None,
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
        text = re.sub(r"^(\w+)\.save\(.*\)$", r"\g<0>\n\1.plot();", text.strip(), flags=re.MULTILINE)
        new_cell = nbformat.v4.new_code_cell if place % 2 else nbformat.v4.new_markdown_cell
        cells.append(new_cell(text, id=f"part-{place}"))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})) + "\n"


PAGES = {"reference.md": reference, "formats.md": formats, "benchmarks.md": benchmarks, "tutorial.ipynb": notebook}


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
