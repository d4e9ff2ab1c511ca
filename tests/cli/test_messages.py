"""A message names the option that mends the mistake, as the running command spells it."""

import ast
import dataclasses
import inspect
import re
import shlex
from pathlib import Path

import click
import numpy as np
import pytest
import torch
from helpers import sampled_run, small_run
from interact_ood_cli import main
from interact_ood_cli.spelling import flags_of
from PIL import Image

import interact_ood
from interact_ood.training.recipe import Recipe

OWN_CODE = """
import interact_ood, torch
from torch import nn

def grey(): return nn.Sequential(nn.Conv2d(1, 3, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
def fixed_size(): return nn.Sequential(nn.Flatten(), nn.Linear(3 * 28 * 28, 3))

def backbone():
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    network.num_classes = 0
    return network

def no_grey(images):
    is_flat = (images[..., 1:] == images[..., :-1]).flatten(1).float().mean(1) > 0.03
    return torch.where(is_flat, torch.nan, images.flatten(1).mean(1))
"""
ZOO = "--model zoo:ce"
SETS = "--dataset set.npz --ood far.npy"
TRAIN = "train --model resnet8 --dataset set.npz --epochs 1 --out trained"

# A newcomer's command, and what the refusal must tell them to give.
MISTAKES = {
    "attribute --model resnet81": "--model takes",
    "attribute --model weights.pt": "--checkpoint",
    "attribute --model resnet8": "--checkpoint",
    f"attribute {ZOO} pets/cat/0.png": "--image",
    f"attribute {ZOO} --logits scoring": "--logits",
    f"attribute {ZOO} --image pets": "--dataset",
    f"attribute {ZOO} --dataset pest": "--data-root",
    f"attribute {ZOO} --dataset cifar10 --no-download": "--data-root",
    f"attribute {ZOO} --players 64": "--players all",
    f"attribute {ZOO} --players 0": "--players",
    f"attribute {ZOO} --grid 3 --players 12": "--grid",
    f"attribute {ZOO} --grid 0": "--grid",
    f"attribute {ZOO} --grid 64": "--grid of at most 32",
    f"attribute {ZOO} --patches 8:8": "--patches",
    f"attribute {ZOO} --patches 1:1,2:2 --players 3": "--players",
    f"attribute {ZOO} --baseline zoo:oe": "The mask 'zoo:oe' is not 'blur' or a colour. Give --baseline",
    f"attribute {ZOO} --target 10": "--target",
    f"attribute {ZOO} --target tabby": "--target",
    f"attribute {ZOO} --dataset far.npy --target label": "--target predicted",
    f"attribute {ZOO} --dataset set.npz --indices 12": "--indices",
    f"attribute {ZOO} --shard 2/2": "--shard",
    f"attribute {ZOO} --budget 10": "--budget",
    f"attribute {ZOO} --mean 0.5,0.5,0.5": "--std",
    f"attribute {ZOO} --input-size 0": "--input-size",
    f"attribute {ZOO} --reward knn": "--train-dataset",
    f"attribute {ZOO} --dataset far.npy --limit 1 --players 4 --reward own.py:no_grey": "--baseline blur",
    "attribute --model own.py:grey --input-size 32": "--mean and --std",
    "attribute --model own.py:fixed_size --input-size 32": "--input-size",
    "attribute --model own.py:backbone --input-size 32": "--reward knn",
    "attribute --model own.py:backbone --input-size 32 --reward odin": "--reward knn",
    f"evaluate --model own.py:backbone {SETS} --score energy": "--score knn",
    f"evaluate {ZOO} --dataset set.npz --ood set.npz": "--ood",
    f"evaluate {ZOO} --dataset pets --ood far.npy": "--classes",
    f"evaluate {ZOO} {SETS} --score knn": "--train-dataset",
    f"evaluate {ZOO} {SETS} --score knn --train-dataset pets": "--k",
    f"evaluate {ZOO} {SETS} --score mcm": "--score",
    f"evaluate {ZOO} {SETS} --device gpu": "--device cpu",
    f"why {ZOO} {SETS} --grid 40": "--grid",
    f"cues {ZOO} --dataset set.npz": "--ood",
    f"fit {ZOO} --dataset pets --out pets.detector": "--false-alarms 0.",
    f"fit {ZOO} --dataset pets --false-alarms 5 --out pets.detector": "--false-alarms 0.05",
    f"fit {ZOO} --dataset pets --out set.npz": "--out",
    f"{TRAIN} --method oe": "--outliers",
    f"{TRAIN} --method oe --outliers set.npz": "--outliers",
    f"{TRAIN} --method cross-entropy": "--method takes",
    f"{TRAIN} --method ce --validation 10": "--validation",
    f"{TRAIN} --method ce --lr 0": "--lr",
    f"{TRAIN} --method ce --set warmup=5": "--set warmup",
    "train --method ce --checkpoint zoo:ce --dataset pets --out trained": "--new-head",
    "spectral toy --k 0": "--k",
    f"attribute {ZOO} --mask purplish": "--baseline",
    f"cues pets.detector {SETS}": "--detector",
    "evaluate pets.detector --ood far.npy": "--detector",
    "check pets/cat/0.png": "check my.detector pets/cat/0.png",
    "check pets pets.detector": "check my.detector pets",
}


@pytest.fixture
def workspace(images):
    np.save("far.npy", 255 - images.array)
    Path("own.py").write_text(OWN_CODE)
    for place, image in enumerate(images):
        file = Path("pets", ("cat", "hamster")[place % 2], f"{place}.png")
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[::-1]).save(file)


def command_of(words, group=main):
    command = group.commands[words[0]]
    return command_of(words[1:], command) if isinstance(command, click.Group) else command


@pytest.mark.parametrize("line", MISTAKES)
def test_a_usual_mistake_is_told_the_option_that_mends_it(line, workspace, cli):
    words = shlex.split(line)
    message = cli(*words, code=None).stderr.partition("Error: ")[2]
    assert MISTAKES[line] in message
    assert set(re.findall(r"--[a-z][a-z-]*", message)) <= flags_of(command_of(words))


def test_a_folder_of_images_is_not_offered_as_the_place_for_runs(workspace, cli):
    assert "takes the images as --dataset" in cli("compare", "pets", code=1).stderr


def test_the_mask_is_also_called_mask(workspace, cli):
    command = ["attribute", "--model", "zoo:ce", "--players", 3, "--out", "run.h5"]
    assert "1 computed" in cli(*command, "--mask", "black").stdout
    assert "1 cached" in cli(*command, "--baseline", "black").stdout


def test_an_option_of_the_command_that_made_the_run_is_said_to_be_so(model, images, cli):
    sampled_run(model, images, limit=1)
    message = cli("sparsity", "run.h5", code=1).stderr
    assert "--players and --budget are options of attribute, not of sparsity" in message


def test_a_run_with_another_mask_is_refused_in_that_word(model, images):
    small_run(model, images, limit=1)
    with pytest.raises(interact_ood.InputError, match=r"\(mask \[128, 128, 128\], not blur\)"):
        small_run(model, images, limit=1, baseline="blur")


def test_running_out_of_memory_names_only_the_commands_own_options(workspace, cli, monkeypatch):
    monkeypatch.setattr(interact_ood, "load_model", lambda **_: torch.empty(2**60, dtype=torch.uint8))
    message = cli("evaluate", "--dataset", "set.npz", code=1).stderr
    assert "Lower any of --input-size, --limit and --train-limit," in message


def settings_in_messages(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        function = getattr(getattr(node, "func", None), "id", None)
        if function == "spell" and isinstance(node.args[0], ast.Constant):
            yield node.args[0].value
        elif function == "input_error":
            advice = node.args[-1]
            parts = advice.values if isinstance(advice, ast.JoinedStr) else [advice]
            if isinstance(advice, ast.Constant):
                assert "{" in advice.value, f"{file.name}: this advice names no setting: {advice.value}"
            for part in parts:
                if isinstance(part, ast.Constant):
                    yield from re.findall(r"{(\w+)}", part.value)


def test_every_setting_that_a_message_names_can_be_given():
    known = {field.name for field in dataclasses.fields(Recipe)}
    publics = [getattr(interact_ood, name) for name in interact_ood.__all__ if name != "InputError"]
    for function in (*publics, interact_ood.Detector.save):
        known |= inspect.signature(function).parameters.keys()
    package = Path(interact_ood.__file__).parent
    files = [file for file in package.rglob("*.py") if "studies" not in file.relative_to(package).parts]
    named = {(file.name, setting) for file in files for setting in settings_in_messages(file)}
    assert len(named) > 100
    assert sorted(entry for entry in named if entry[1] not in known) == []


def test_the_first_help_lists_every_command_once_under_a_job(cli):
    jobs = cli("--help").stdout.partition("\nMake a detector and use it:\n")[2]
    assert sorted(re.findall(r"^  ([a-z]+)  ", jobs, re.MULTILINE)) == sorted(main.commands)
    assert "..." not in jobs
