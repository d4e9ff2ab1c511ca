"""A rerun equals a fresh run, or refuses."""

import json
import shutil
import sys
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import small_run
from PIL import Image

import interact_ood
from interact_ood import InputError, load_dataset, load_images, load_model, open_run

NETWORK = """
import torch
from torch import nn
from parts import activation

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.fc, self.options = nn.Conv2d(3, 8, 3, 2), nn.Linear(8, 3), {{"gain": 1.0}}

    def forward(self, x):
        return self.fc(activation(self.conv(x)).mean((2, 3))) * self.options["gain"] * {scale}

def make():
    return Net()
"""
COMPARED = "name", "label", "set_label", "set_class", "target", "predicted", "image", "players"


class World:
    """A user's model, its code and a folder of images, each of which can change."""

    def __init__(self, seed):
        self.random, self.count = np.random.default_rng(seed), 0
        self.hooks, self.gain, self.nudge, self.options = [], 1.0, 0.0, {}
        self.edit_imported_code()
        self.edit_own_code()
        for _ in range(5):
            self.add_image()

    def number(self):
        return round(self.random.uniform(0.2, 0.9), 3)

    def some_file(self):
        return self.random.choice(sorted(Path("set").glob("*/*.bmp")))

    def new_path(self):
        self.count += 1
        path = Path("set", self.random.choice(list("abc")), f"{self.count}.bmp")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def draw(self, path):
        Image.fromarray(self.random.integers(0, 256, (16, 16, 3), dtype="u1")).save(path)

    def edit_imported_code(self):
        Path("parts.py").write_text(f"def activation(x): return x.maximum({self.number():.3f} * x)")

    def edit_own_code(self):
        Path("net.py").write_text(NETWORK.format(scale=f"{self.number():.3f}"))

    def add_clamp(self):
        top = self.number() / 10
        self.hooks.append(lambda _, inputs: (inputs[0].clamp(max=top),))

    def remove_hooks(self):
        self.hooks = []

    def change_attribute(self):
        self.gain = self.number()

    def change_weight(self):
        self.nudge = self.number()

    def add_image(self):
        self.draw(self.new_path())

    def replace_image(self):
        self.draw(self.some_file())

    def relabel_image(self):
        self.some_file().rename(self.new_path())

    def delete_image(self):
        self.some_file().unlink()
        self.add_image()

    def change_question(self):
        choices = {"reward": ["log-odds", "energy", "logit"], "target": ["label", "predicted"], "limit": [2, 4, 9]}
        self.options = {key: values[self.random.integers(len(values))] for key, values in choices.items()}

    def run(self, out, **options):
        model = load_model("net.py:make", input_size=16, classes=list("abc"), device="cpu")
        model.network.options["gain"] = self.gain
        model.network.fc.bias.data[0] += self.nudge
        for hook in self.hooks:
            model.network.fc.register_forward_pre_hook(hook)
        with warnings.catch_warnings(action="ignore"):
            return small_run(model, load_dataset("set"), out, players=3, **self.options | options)


MODEL_CHANGES = "edit_imported_code", "edit_own_code", "add_clamp", "change_attribute", "change_weight"
DATA_CHANGES = "add_image", "replace_image", "relabel_image", "delete_image"


def assert_same(run, fresh):
    assert run.keys == fresh.keys
    for name in COMPARED:
        np.testing.assert_array_equal(run.column(name), fresh.column(name), name)
    np.testing.assert_allclose(run.column("values"), fresh.column("values"), atol=1e-5)


def stored_keys(*folders):
    return {key for folder in folders for file in Path(folder).rglob("*.h5") for key in open_run(file).keys}


@pytest.mark.parametrize("seed", range(8))
def test_after_random_changes_a_rerun_equals_a_fresh_run_or_refuses(seed):
    world, ever, compact = World(seed), set(), seed % 4 == 3
    for folder in ("named", "unnamed"):
        Path(folder).mkdir()
    for step in range(8):
        fresh = world.run(f"fresh{step}.h5", compact=compact)
        for out in ("named/run.h5", "unnamed"):
            try:
                run = world.run(out, compact=compact)
            except InputError as error:
                assert error.setting == "compact" or out == "named/run.h5"
                continue
            assert_same(run, fresh)
            everything, whole = world.run(f"all{step}.h5", compact=compact, limit=None), open_run(run.path)
            assert_same(whole, everything.select(whole.keys))
            ever |= set(run.keys)
        assert stored_keys("named", "unnamed") >= ever
        changes = [*MODEL_CHANGES, *DATA_CHANGES * 3, *["change_question"] * (not compact) * 3, "remove_hooks"]
        for change in world.random.choice(changes, 2):
            getattr(world, change)()


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("recorded_response", [True, False])
@pytest.mark.parametrize("change", MODEL_CHANGES)
def test_a_changed_model_is_refused_and_the_run_is_left_alone(change, recorded_response, compact):
    world = World(0)
    world.run("run.h5", compact=compact)
    if not recorded_response:  # as in a run of the first release
        with h5py.File("run.h5", "r+") as file:
            file.attrs["about"] = json.dumps(json.loads(file.attrs["about"]) | {"response": None})
    assert world.run("run.h5", compact=compact).computed == 0
    before = Path("run.h5").read_bytes()
    getattr(world, change)()
    with pytest.raises(InputError, match="holds other work"):
        world.run("run.h5", compact=compact)
    assert Path("run.h5").read_bytes() == before


@pytest.mark.parametrize(("change", "computed"), list(zip(DATA_CHANGES, (1, 1, 0, 1), strict=True)))
def test_changed_data_costs_only_the_new_images(change, computed):
    world = World(0)
    world.run("run.h5")
    getattr(world, change)()
    assert world.run("run.h5").computed == computed
    assert sorted(open_run("run.h5").keys) == sorted(world.run("fresh.h5").keys)


def test_without_a_name_each_behaviour_keeps_its_own_run(model, images):
    plain = small_run(model, images, None, limit=2)
    with model.head.register_forward_pre_hook(lambda _, inputs: (inputs[0].clamp(max=0.3),)):
        clamped = small_run(model, images, None, limit=2)
        assert (clamped.computed, clamped.path.stem) == (2, f"{plain.path.stem}-2")
        assert small_run(model, images, None, limit=2).computed == 0
        np.save("far.npy", 255 - images.array)
        far = small_run(model, load_dataset("far.npy"), "far.h5", limit=2)
    assert small_run(model, images, None, limit=2).path == plain.path
    with pytest.raises(InputError, match="has no ID run"):
        interact_ood.compare_ood(plain, far=far)
    assert interact_ood.compare_ood(clamped, far=far).tables
    with pytest.raises(InputError, match="other outputs"):
        interact_ood.merge([plain.path, clamped.path], "merged.h5")


def test_labels_corrected_in_an_archive_reach_every_stored_image(model, images):
    small_run(model, images, target="label")
    np.savez("set.npz", images=images.array, labels=9 - images.labels)
    assert small_run(model, load_dataset("set.npz"), target="label", limit=1).computed == 0
    np.testing.assert_array_equal(open_run("run.h5").column("target"), 9 - images.labels)


def test_a_replaced_image_is_kept_apart_and_enters_no_analysis(model, images):
    old, pixels = small_run(model, images, indices=range(3)).column("values"), images.array.copy()
    shutil.copy("run.h5", "other.h5")
    pixels[1] = 255 - pixels[1]
    np.savez("set.npz", images=pixels, labels=images.labels)
    with pytest.warns(UserWarning, match=r"no longer has #1 as stored.*run\.h5\.replaced"):
        small_run(model, load_dataset("set.npz"), indices=[0])
    np.testing.assert_array_equal(open_run("run.h5.replaced/run.h5").column("values"), old[1:2])
    for report in (interact_ood.compare("other.h5", "run.h5"), interact_ood.sparsity("run.h5")):
        assert report.facts["images_used"] == {"set": ["#0", "#2"]}
        assert "2 images of set (#0, #2)" in " ".join(report.notes)


def test_part_of_a_set_leaves_the_rest_of_the_run(model, images):
    small_run(model, images, limit=6)
    small_run(model, images.subset([0]))
    assert len(open_run("run.h5")) >= 6


def test_a_loose_image_is_replaced_only_by_its_own_file(model, images):
    for index, path in enumerate(map(Path, ["a/x.png", "b/x.png", "a/x.png"])):
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(images[index]).save(path)
        small_run(model, load_images(path))
    np.testing.assert_array_equal(open_run("run.h5").column("image"), images.array[1:3])


def test_a_run_whose_only_image_is_replaced_starts_afresh(model, images):
    for index in range(2):
        Image.fromarray(images[index]).save("x.png")
        assert small_run(model, load_images("x.png")).computed == 1
    assert [len(open_run(path)) for path in ("run.h5", "run.h5.replaced/run.h5")] == [1, 1]


def test_the_figure_is_never_taken_for_an_image_of_the_set(cli, checkpoint, images):
    Path("imgs").mkdir()
    Image.fromarray(images[0]).save("imgs/a.png")
    command = "attribute", "--checkpoint", checkpoint, "--dataset", "imgs", "--players", 3, "--out", "imgs/run.h5"
    found = [json.loads(cli(*command, "--json").stdout) for _ in range(2)]
    assert [(one["n_images"], one["computed"]) for one in found] == [(1, 1), (1, 0)]


def test_an_early_run_of_one_logit_keeps_its_rewards_and_gets_its_classes(images):
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3072, 1))
    model = load_model(network, input_size=32)
    today = small_run(model, images, "today.h5", target=1)
    shutil.copy("today.h5", "early.h5")
    with h5py.File("early.h5", "r+") as file:
        file.attrs["about"] = json.dumps(json.loads(file.attrs["about"]) | {"n_classes": 1})
        file.attrs["view"] = json.dumps({"reward": "log-odds", "class": "predicted"})
        file["target"][:] = file["predicted"][:] = 0
    for early, expected in zip(open_run("early.h5"), today, strict=True):
        assert (early.target, early.predicted) == (1, expected.predicted)
        np.testing.assert_array_equal(early.noise_floor(), expected.noise_floor())
    assert_same(small_run(model, images, "early.h5"), small_run(model, images, "fresh.h5"))


@pytest.mark.parametrize("search", ["sys.path.insert(0, root)", "sys.path.append(root)"])
@pytest.mark.parametrize("afterwards", ["", "sys.path.remove(root)"])
def test_files_that_extend_the_search_path_get_their_own_modules(search, afterwards, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for project, width in (("a", 3), ("b", 4), ("a", 5)):
        Path(project, "scripts").mkdir(parents=True, exist_ok=True)
        Path(project, "far_net.py").write_text(f"import torch\ndef make(): return torch.nn.Linear(2, {width})")
        lines = "import sys", f"root = {str(Path(project).resolve())!r}", search, "from far_net import make", afterwards
        Path(project, "scripts/load.py").write_text("\n".join(lines))
        assert interact_ood.load_model(f"{project}/scripts/load.py:make").network.out_features == width
