"""An error carries its setting, which Python, the command line and a study file each spell their own way."""

import ast
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import small_run

import interact_ood
from interact_ood import InputError
from interact_ood.store.paths import part_files
from interact_ood.support.errors import input_error

STUDY = 'models = ["resnet8"]\ndata.own = {dataset = "id.npz", far = "far.npy"}\n[methods.ce]\n'


@pytest.fixture
def study_file(images):
    np.savez("id.npz", x_train=images.array[:6], y_train=images.labels[:6], x_test=images.array, y_test=images.labels)
    np.save("far.npy", 255 - images.array)
    return Path("study.toml")


def test_no_text_of_the_library_names_a_flag():
    files = list(Path(interact_ood.__file__).parent.rglob("*.py"))
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    assert len(texts) > 1000
    assert [text for text in texts if re.search(r"--[a-z]", text)] == []


def test_one_mistake_in_three_spellings(images, study_file, cli):
    with pytest.raises(InputError, match="add `schedule='step'`") as python:
        interact_ood.train("ce", "resnet8", images, "out", milestones=[0.5])
    command = "train", "--method", "ce", "--model", "resnet8", "--dataset", "set.npz", "--out", "out"
    assert "add --set schedule=step." in cli(*command, "--set", "milestones=0.5", code=1).stderr
    study_file.write_text(STUDY + "milestones = [0.5]")
    with pytest.raises(InputError, match='add schedule = "step"') as study:
        interact_ood.study(study_file)
    assert 'add schedule = "step"' in cli("study", study_file, code=1).stderr
    assert python.value.setting == study.value.setting == pickle.loads(pickle.dumps(study.value)).setting == "schedule"


def test_the_settings_of_a_studys_call_are_not_spelt_as_its_keys(study_file, cli):
    study_file.write_text(STUDY.replace("resnet8", "own.py:build"))
    assert "add --allow-code." in cli("study", study_file, code=1).stderr
    with pytest.raises(InputError, match="add `allow_code=True`"):
        interact_ood.study(study_file)


def test_the_users_text_is_never_respelt(study_file):
    assert str(input_error("In {limit} --limit:", "lower {limit}.")) == "In {limit} --limit: lower `limit`."
    study_file.write_text(STUDY + 'checkpoint = "my --limit {out}.pt"')
    with pytest.raises(InputError, match=re.escape("my --limit {out}.pt does not exist")):
        interact_ood.study(study_file)


def test_a_damaged_part_is_told_from_a_damaged_run(model, images):
    small_run(model, images, limit=4, shard=(0, 2))
    for file, advice in ((part_files(Path("run.h5"))[0], "Move that part away"), (Path("run.h5"), "Choose another")):
        file.write_bytes(b"no run")
        with pytest.raises(InputError, match=advice):
            small_run(model, images)


@pytest.mark.parametrize(
    ("lines", "table", "setting", "facts"),
    [
        ("limit = 0", "methods.ce", "limit", ["above 0", "not 0"]),
        ("limit = true", "methods.ce", "limit", ["whole number", "True"]),
        ("seeds = [0, 0]", "methods.ce", "seeds", ["twice"]),
        ("seeds = [0, 'a']", "methods.ce", "seeds", ["whole number", "'a'"]),
        ("preset = 3", "methods.ce", "preset", ["in quotes", "not 3"]),
        ("lr = {a = 1}", "methods.ce", "lr", ["a number, text or a list", "{'a': 1}"]),
        ("lr = -1", "methods.ce", "lr", ["above 0", "not -1"]),
        ("lr = nan", "methods.ce", "lr", ["finite", "nan"]),
        ("epochs = 1.5", "methods.ce", "epochs", ["whole number", "1.5"]),
        ("nesterov = 'maybe'", "methods.ce", "nesterov", ["true or false", "'maybe'"]),
        ("schedule = 'cosin'", "methods.ce", "schedule", ["'cosin'", "mean 'cosine'"]),
        ("warmup = 5", "methods.ce", "warmup", ["below 1", "not 5"]),
        ("[attribute]\nplayer = 6", "attribute", "player", ["'player'", "mean 'players'"]),
        ("[attribute]\nplayers = 4", "attribute", "players", ["at least 5", "not 4"]),
        ("[attribute]\nbackground = 'kept'", "attribute", "background", ["Unknown", "'kept'"]),
        ("[claims]\nmargin = inf", "claims", "margin", ["finite", "not inf"]),
        ("[starts]\nfirst = 1", "starts", "first", ["a table", "not 1"]),
        ("[training]\nseeds = [1]", "training", "seeds", ["method's own table"]),
    ],
)
def test_a_bad_value_is_named_with_its_table(lines, table, setting, facts, study_file):
    study_file.write_text(STUDY + lines)
    with pytest.raises(InputError) as refusal:
        interact_ood.study(study_file, dry_run=True)
    assert refusal.value.setting == setting
    for part in (f"[{table}]", setting, *facts):
        assert part in str(refusal.value)
