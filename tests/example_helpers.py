"""Small made-up stand-ins for the files that the manual's examples read, and a way to run their commands."""

import re
import shlex
from pathlib import Path

import click
import numpy as np
import torch
from interact_ood_cli import main
from PIL import Image
from scipy.io import savemat
from study_helpers import SMALL

from interact_ood.datasets import cifar

# Shipped or tiny models stand in for those whose weights would be downloaded, and the first shard for SLURM's.
STAND_INS = {
    "--model resnet18": "--model zoo:ce",
    "hf:google/siglip-base-patch16-224": "hf:siglip",
    "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT": "0/2",
}
# Added to the commands, so that they take seconds.
SMALLER = {
    "attribute": "--players 5 --limit 4",
    "why": "--grid 4 --budget 64 --cases 1",
    "cues": "--cue contrast --limit 30",
    "stability": "--players 3 --limit 2 --draws 1",
    "train": "--limit 20",
}
SOME_ARE_FLAGGED = 3  # an exit code of `check`


def all_commands(group=main, path="interact-ood"):
    by_path = {}
    for name, command in group.commands.items():
        is_group = isinstance(command, click.Group)
        by_path |= all_commands(command, f"{path} {name}") if is_group else {f"{path} {name}": command}
    return by_path


def write_sets(folder):
    rng = np.random.default_rng(0)

    def pictures(count):
        return rng.integers(0, 256, (count, 32, 32, 3), dtype="u1")

    for layout in cifar.LAYOUTS[1::2]:  # the binary ones
        (folder / "data" / layout.folder).mkdir(parents=True)
        for file in (*layout.files["train"], *layout.files["test"]):
            count = 200 if file == "test_batch.bin" else 40  # the tutorial divides that one twice
            labels = np.tile(np.arange(count)[:, None] % 10, 1 if layout.dataset == "cifar10" else 2)
            records = np.c_[labels, pictures(count).reshape(count, -1)]
            records.astype("u1").tofile(folder / "data" / layout.folder / file)
    savemat(folder / "data" / "test_32x32.mat", {"X": np.moveaxis(pictures(40), 0, -1), "y": np.ones((40, 1), int)})
    for name, count in {"textures": 30, "outliers": 6, "new-camera": 30}.items():
        np.save(folder / "data" / name, pictures(count))

    folders = {"good-parts": 40, "today": 2, "normal-photos": 40, "pets/cat": 10, "pets/dog": 10}
    folders |= {"tiles/MT_Free/Imgs": 40, "tiles/MT_Crack/Imgs": 3}
    for name, count in folders.items():
        (folder / name).mkdir(parents=True)
        for number, pixels in enumerate(pictures(count)):
            Image.fromarray(pixels).save(folder / name / f"{number}.jpg")
    for name in ("extra.jpg", "new.jpg", "tiles/MT_Crack/Imgs/exp3_num_32171.jpg"):
        Image.fromarray(pictures(1)[0]).save(folder / name)

    labels = np.arange(20) % 2
    np.savez(folder / "id.npz", x_train=pictures(20), y_train=labels, x_test=pictures(20), y_test=labels)
    views = rng.random((6, 6))
    arrays = {"near": pictures(6), "far": pictures(6), "a": views.T @ views, "q": views[:, :2], "links": views[:3]}
    for name, array in arrays.items():
        np.save(folder / name, array)
    (folder / "mine.toml").write_text(SMALL)


def write_checkpoints(folder, checkpoint):
    state = torch.load(checkpoint)
    torch.save(state, folder / "ce.pt")
    torch.save(state | {"linear.weight": state["linear.weight"].flip(1)}, folder / "oe.pt")


def command_lines(block):
    """Return the package's command lines in a shell block, without the program's name or any launcher before it."""
    return re.findall(r"(?:^|bin/|-m )interact[-_]ood(?:_cli)? (.*)", block.replace("\\\n", ""), re.MULTILINE)


def made_small(command, arguments):
    if command == "train":
        epochs = [] if "--keep-every" in arguments and "--epochs" in arguments else ["--epochs", "1"]
        has_model = "--model" in arguments or "--checkpoint" in arguments
        model = [] if has_model else ["--model", "resnet8"]
        arguments = ["resnet8" if word == "zoo:ce" else word for word in arguments]
        return [*arguments, *epochs, *model, *SMALLER[command].split()]
    if command == "attribute" and "all" in arguments:
        return [*arguments, "--grid", "4", *(["--limit", "4"] if "--limit" in arguments else [])]
    return [*arguments, *SMALLER.get(command, "").split()]


def run_example(cli, line):
    for original, stand_in in STAND_INS.items():
        line = line.replace(original, stand_in)
    command, *arguments = shlex.split(line, comments=True)
    result = cli(command, *made_small(command, arguments), code=None)
    assert result.exit_code == 0 or (command, result.exit_code) == ("check", SOME_ARE_FLAGGED), result.output
    if "--shard" not in arguments:
        assert all(Path(out).exists() for out in re.findall(r"--out (\S+)", line))
    return result
