import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from helpers import small_run
from PIL import Image
from torch import nn

import interact_ood
from interact_ood import Grid, InputError, LabelMap, load_dataset, load_images, load_model, open_run
from interact_ood.attribution.regions import label_map_players
from interact_ood.engine.solver import Engine


@contextmanager
def nothing_solved():
    with patch.object(Engine, "solve", side_effect=AssertionError("a game was solved")):
        yield


def test_a_run_holds_what_explain_gives(model, images):
    stored = small_run(model, images, indices=[5])[0]
    direct = interact_ood.explain(
        model, torch.tensor(model.preprocessing.normalise(images[5])), players=stored.players, noise_floor=True
    )
    np.testing.assert_array_equal(stored.dividends, direct.dividends)
    np.testing.assert_array_equal(stored.noise_floor(), direct.noise_floor())
    np.testing.assert_array_equal(stored.image, images[5])


def test_only_new_images_are_computed(model, images):
    assert small_run(model, images, limit=3).computed == 3
    grown = small_run(model, images, limit=5)
    assert (grown.computed, len(grown)) == (2, 5)
    np.testing.assert_array_equal(grown.column("logits"), small_run(model, images, "new.h5", limit=5).column("logits"))
    before = Path("run.h5").stat().st_mtime_ns
    with nothing_solved():
        assert len(small_run(model, images, limit=2, engine="dense")) == 2
    assert (len(open_run("run.h5")), Path("run.h5").stat().st_mtime_ns) == (5, before)


@pytest.mark.parametrize("change", [{"reward": "energy"}, {"target": "label"}, {"target": "frog"}])
def test_another_reward_or_class_solves_no_game_again(change, model, images):
    expected = small_run(model, images, "fresh.h5", limit=3, **change)
    small_run(model, images, limit=3)
    with nothing_solved(), pytest.warns(UserWarning, match="now holds"):
        small_run(model, images, limit=1, **change)
    for name in ("values", "order_strength", "noise_floor", "target", "label"):
        np.testing.assert_array_equal(open_run("run.h5").column(name), expected.column(name))


def test_a_compact_run_says_what_it_lacks(model, images):
    run = small_run(model, images, limit=2, compact=True)
    np.testing.assert_array_equal(run.column("values"), small_run(model, images, "full.h5", limit=2).column("values"))
    assert run[0].logits is None
    for needs_logits in (
        lambda: run.column("logits"),
        lambda: small_run(model, images, limit=2, compact=True, reward="logit"),
    ):
        with pytest.raises(InputError, match="without `compact`"):
            needs_logits()
    assert open_run("run.h5").reward == "log-odds"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"players": 5}, "players count 4, not 5"),
        ({"players": Grid(count=4, seed=1)}, "players seed 0, not 1"),
        ({"baseline": "blur"}, "mask"),
        ({"background": "mask"}, "background keep, not mask"),
        ({"compact": True}, "compact"),
        ({}, "weights"),
        ({}, "preprocessing mean"),
    ],
)
def test_other_work_never_reuses_or_overwrites_a_run(change, named, model, images):
    path = small_run(model, images, None, limit=1).path
    before = path.read_bytes()
    if named == "weights":
        model.head.bias.data[0] += 1e-6
    if named == "preprocessing mean":
        steps = replace(model.preprocessing, mean=(0.5, 0.5, 0.5))
        model = model.with_record(replace(model.record, preprocessing=steps))
    with pytest.raises(InputError, match=named):
        small_run(model, images, path, limit=1, **change)
    assert small_run(model, images, None, limit=1, **change).computed == 1
    assert path.read_bytes() == before


def test_two_sets_are_not_mixed_but_a_set_may_move(model, images):
    small_run(model, images, limit=2)
    np.save("other.npy", 255 - images[0][None])
    with pytest.raises(InputError, match=r"holds images of .*set\.npz"):
        small_run(model, load_dataset("other.npy"))
    assert small_run(model, load_dataset(shutil.move("set.npz", "moved.npz")), limit=3).computed == 1


def test_players_follow_the_picture_not_its_file_or_the_model(model, images):
    Image.fromarray(images[7]).save("copy.png")
    larger = load_model("resnet8", untrained=True, input_size=64, mean=[0.5] * 3, std=[0.1] * 3)
    run = small_run(model, images, indices=[7, 8])
    np.testing.assert_array_equal(
        small_run(larger, load_images("copy.png"), "b.h5")[0].players[::2, ::2], run[0].players
    )
    assert (run[0].players != run[1].players).any()


class Pixels(nn.Module):
    """Undoes its normalisation, so that its logits are pixel values."""

    def __init__(self, mean, std):
        super().__init__()
        self.mean, self.std = torch.tensor(mean)[:, None, None], torch.tensor(std)[:, None, None]

    def forward(self, x):
        return ((x * self.std + self.mean) * 255).flatten(1)


@pytest.mark.parametrize("baseline", [(128, 128, 128), (255, 0, 10), "blur"])
def test_models_with_different_statistics_see_the_same_picture(baseline, images):
    seen = []
    for out, (mean, std) in enumerate([([0.0] * 3, [1.0] * 3), ([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])]):
        model = load_model(Pixels(mean, std), input_size=32, mean=mean, std=std)
        result = small_run(model, images, f"{out}.h5", indices=[0], baseline=baseline)[0]
        seen.append(result.logits.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
    np.testing.assert_allclose(*seen, atol=1e-3)
    np.testing.assert_allclose(seen[0][-1], images[0], atol=1e-3)
    masked = seen[0][0][result.players >= 0]
    if baseline == "blur":
        assert masked.std() < 0.2 * images[0].std()
    else:
        np.testing.assert_allclose(masked, np.broadcast_to(baseline, masked.shape), atol=1e-3)


def class_folders(names, images):
    for index, name in enumerate(names):
        Path("folders", name).mkdir(parents=True)
        Image.fromarray(images[index]).save(Path("folders", name, "a.png"))
    return load_dataset("folders")


def test_ten_folders_are_not_the_models_ten_classes(model, images):
    run = small_run(model, class_folders([f"texture {i}" for i in range(10)], images), limit=3)
    assert run.header.class_rule == "predicted"
    assert run.column("label").tolist() == [-1] * 3
    assert run.column("target").tolist() == run.column("logits")[:, -1].argmax(axis=1).tolist()


def test_folders_named_after_the_models_classes_give_the_label(model, images):
    run = small_run(model, class_folders(["Cat", "truck"], images))
    assert (run.header.class_rule, run.column("target").tolist()) == ("label", [3, 9])


@pytest.mark.parametrize(("target", "message"), [("frogg", "'frog'"), (10, "0 to 9"), ("label", "needs a label")])
def test_a_class_that_cannot_be_had_is_refused(target, message, model):
    with pytest.raises(InputError, match=message):
        small_run(model, load_images(), target=target)
    assert not Path("run.h5").exists()


def test_a_label_map_is_resized_and_cropped_with_its_image(model):
    labels = np.broadcast_to(np.repeat([-1, 4, 9, -1], 32), (64, 128))
    Image.fromarray(np.where(labels == 9, 255, 0).astype(np.uint8)).save("wide.png")
    result = small_run(model, load_images("wide.png"), players=LabelMap(labels))[0]
    assert result.players[0].tolist() == [0] * 16 + [1] * 16
    assert result.image[0, [5, 25], 0].tolist() == [0, 255]
    with pytest.raises(InputError, match="no pixel left"):
        small_run(model, load_images("wide.png"), "b.h5", players=LabelMap(labels + 1))


def test_each_image_can_have_its_own_label_map(model, images):
    Path("maps").mkdir()
    stripes = np.broadcast_to(np.arange(32) // 8, (32, 32))
    np.save("maps/0.npy", stripes)
    Image.fromarray(stripes.T.astype(np.uint8)).save("maps/1.png")
    players = label_map_players(Path("maps"), None, 0, False)
    run = small_run(model, images, indices=[0, 1], players=players)
    np.testing.assert_array_equal(run.column("players"), [stripes, stripes.T])
    for edited, message in ((3 - stripes, "has changed"), (stripes // 2, "has 2 players")):
        np.save("maps/0.npy", edited)
        with pytest.raises(InputError, match=message):
            small_run(model, images, indices=[0], players=players)


def test_broken_and_repeated_images_are_named_and_cost_nothing_else(model, images):
    class_folders(["a", "b"], images)
    Path("folders/a/broken.png").write_text("no image")
    shutil.copy("folders/a/a.png", "folders/b/twin.png")
    with pytest.warns(UserWarning) as caught:
        assert len(small_run(model, load_dataset("folders"))) == 2
    assert ["broken.png" in str(caught[0].message), "twin.png" in str(caught[1].message)] == [True, True]


def test_a_job_too_large_for_the_disk_is_refused_before_any_work(model, images, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100 << 20))
    with pytest.raises(InputError, match=r"12 images at 48\.0 MiB each need 1\.1 GiB.*`compact`"):
        small_run(model, images, players=20)
    assert not Path("run.h5").exists()


def test_a_crop_that_hides_much_of_the_images_is_named_with_its_share():
    wide = np.random.default_rng(0).integers(0, 256, (1, 32, 64, 3), dtype=np.uint8)
    with pytest.warns(UserWarning, match="crop hides.* 50%"):
        interact_ood.attribute(interact_ood.load_model("zoo:ce"), wide, "run.h5", players=3, progress=False)
