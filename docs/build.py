"""Write reference.md from the commands' help and the library's docstrings, and draw engine.png.

python docs/build.py
"""

import inspect
import re
from pathlib import Path

import click
import numpy as np
import torch
from interact_ood_cli import main as command_line
from matplotlib.figure import Figure

import interact_ood
from interact_ood.engine.plan import masks_of
from interact_ood.engine.program import Program
from interact_ood.engine.recording import record
from interact_ood.games.masking import Masking
from interact_ood.reports.figure_files import save

DOCS = Path(__file__).parent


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


def member_line(name, member):
    summary = (member.__doc__ or "").strip().partition("\n")[0]
    return f"- `{call(name, member) if inspect.isfunction(member) else name}`" + f": {summary}" * bool(summary)


def library_section(name):
    found = getattr(interact_ood, name)
    if not inspect.isclass(found):
        return f"### {name}\n\n`{call(name, found)}`\n\n```text\n{inspect.getdoc(found)}\n```"
    members = [
        member_line(key, member)
        for owner in found.__mro__
        if owner.__module__.startswith("interact_ood")
        for key, member in vars(owner).items()
        if not key.startswith("_") and (inspect.isroutine(member) or isinstance(member, property))
    ]
    made = (
        f"`{call(name, found)}`\n\n"
        if name in ("Game", "Grid", "LabelMap", "Superpixels", "HarsanyiAttribution", "SpectralGraph")
        else ""
    )
    return "\n\n".join(filter(None, [f"### {name}\n\n{made}```text\n{inspect.getdoc(found)}\n```", "\n".join(members)]))


def reference():
    context = click.Context(command_line, info_name="interact-ood", **command_line.context_settings)
    introduction = (
        "# Reference\n\n<!-- Written by docs/build.py. -->\n\nThe [commands](#commands) and the [library](#library). "
        "The file formats are those of [runs](run-format.md),\n[checkpoints](training.md#checkpoint-format-version-1) "
        "and [studies](studies.md#the-file-version-1)."
    )
    parts = [introduction, "## Commands", *command_sections(command_line, context), "## Library"]
    return "\n\n".join([*parts, *map(library_section, sorted(interact_ood.__all__, key=str.lower))]) + "\n"


@torch.no_grad()
def engine_figure():
    """How many players each position of CIFAR ResNet-18 depends on, as the planner sees it."""
    model, blank = (
        interact_ood.load_model("resnet18", untrained=True, input_size=32, device="cpu"),
        np.zeros((3, 32, 32)),
    )
    one, two = (record(model, torch.zeros(count, 3, 32, 32)) for count in (1, 2))
    program = Program(one, torch.device("cpu"), lambda: two)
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
    (DOCS / "reference.md").write_text(reference(), encoding="utf-8")
    save(engine_figure(), DOCS / "engine.png")
