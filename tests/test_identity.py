"""Stored work follows what a user's model computes, and not how its code is written."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import small_run

import interact_ood
from interact_ood import InputError, load_dataset, load_model

STORED = Path(__file__).parent / "stored"


@pytest.fixture(autouse=True)
def files(scratch):
    """What release d6c4580 wrote for the model in net.py."""
    shutil.copytree(STORED / "own-code", ".", dirs_exist_ok=True)
    Path("net.txt").rename("net.py")
    for name in ("id.npz", "set.npz", "far.npy"):
        shutil.copy(STORED / "format-1" / name, name)


def edit(old, new):
    Path("net.py").write_text(Path("net.py").read_text().replace(old, new))


def reword():
    edit("features.view(len(images), -1))", "features.reshape(len(images), -1))  # one row each")


def clamp_far_out():
    """Change the model only where no made-up image reaches."""
    edit("self.conv(images)", "self.conv(images).clamp(max=1e4)")


def own_model():
    return load_model("net.py:Net", "weights.safetensors", input_size=32, device="cpu")


def attribute(model, out="run.h5"):
    return small_run(model, load_dataset("set.npz"), out, players=5, indices=[0, 1])


def train(out):
    outliers = load_dataset("far.npy")
    interact_ood.train("oe", "net.py:Net", load_dataset("set.npz"), out, outliers=outliers, epochs=1, progress=False)


def study(out, **options):
    return interact_ood.study("study.toml", out, allow_code=True, progress=False, device="cpu", **options)


def test_the_work_of_the_release_is_carried_on():
    image = interact_ood.load_images("x.png")
    assert small_run(own_model(), image, None, players=5).computed == 0
    before = Path("model/model.safetensors").read_bytes()
    train("model")
    assert Path("model/model.safetensors").read_bytes() == before
    assert study("out", dry_run=True).facts["recorded"] == 2
    clamp_far_out()
    assert study("out", dry_run=True).facts["recorded"] == 0


def test_a_run_of_the_release_asks_for_the_text_that_it_knows():
    text = Path("net.py").read_text()
    reword()
    with pytest.raises(InputError, match="text of its files"):
        attribute(own_model())
    Path("net.py").write_text(text)
    assert attribute(own_model()).computed == 0


def test_a_run_outlasts_a_rewording_but_no_change_of_behaviour():
    assert attribute(own_model()).computed == 0
    reword()
    assert attribute(own_model()).computed == 0
    hooked = own_model()
    hooked.network.fc.register_forward_hook(lambda module, inputs, logits: logits.clamp(max=1e4))
    with pytest.raises(InputError, match="holds other work"):
        attribute(hooked)


def test_an_evaluation_outlasts_a_rewording_but_no_change_of_behaviour():
    def compare(evaluation):
        return interact_ood.compare(
            attribute(own_model(), "a.h5"), attribute(own_model(), "b.h5"), evaluation=evaluation
        )

    assert compare("evaluation.json").tables
    today = interact_ood.evaluate(own_model(), load_dataset("set.npz"), far=load_dataset("far.npy"), progress=False)
    for change in (reword, clamp_far_out):
        Path("a.h5").unlink()
        Path("b.h5").unlink()
        change()
        if change is reword:
            assert compare(today).tables
    with pytest.raises(InputError, match="is of the model"):
        compare(today)


def test_a_study_outlasts_a_rewording_but_no_change_of_behaviour():
    assert not study("new").facts["failures"]
    reword()
    assert study("new", dry_run=True).facts["recorded"] == 2
    clamp_far_out()
    assert study("new", dry_run=True).facts["recorded"] == 0
    assert not study("new").facts["failures"]
    assert len(list(Path("new/models").glob("*/model.safetensors"))) == 2


def test_with_other_libraries_the_response_decides():
    identity = own_model().identity()
    other_calls = replace(identity, calls="other")
    assert not identity.matches(other_calls)
    upgraded = replace(other_calls, environment="a later torch")
    assert identity.matches(upgraded)
    assert not identity.matches(replace(upgraded, response=[1.01 * number for number in identity.response]))
