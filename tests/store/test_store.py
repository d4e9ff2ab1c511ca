import errno
import json
import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import sampled_run, small_run

from interact_ood import InputError, open_run
from interact_ood.store import RunWriter

FORMAT_PAGE = Path(__file__).parents[2] / "docs" / "formats.md"


def test_the_file_is_what_the_docs_say_and_needs_only_h5py(model, images):
    run = small_run(model, images, limit=3)
    exact, _, sampled = FORMAT_PAGE.read_text().partition("**A sampled run**")
    documented = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^- ([^:]*):", exact, re.MULTILINE))))
    with h5py.File(sampled_run(model, images, "sampled.h5", limit=1).path) as file:
        assert all(f"`{name}`" in sampled for name in {*file, *file.attrs} ^ documented)
    with h5py.File("run.h5") as file:
        assert {*file, *file.attrs} == documented
        assert file.attrs["format_version"] == 1
        assert json.loads(file.attrs["settings"])["players"]["count"] == 4
        assert file["logits"].shape == (3, 16, 10)
        np.testing.assert_array_equal(file["order_strength"][2], run[2].order_strength())


def test_images_are_read_in_any_order(model, images):
    run = small_run(model, images, limit=6)
    picked = [4, 0, 5, 0]
    narrowed = run.select([run.keys[index] for index in picked])
    np.testing.assert_array_equal(narrowed.column("values"), run.column("values")[picked])
    assert narrowed.column("name").tolist() == run.column("name")[picked].tolist()


@pytest.mark.parametrize("failing_write", range(1, 9))
def test_a_full_disk_at_any_write_loses_no_finished_image(failing_write, model, images, monkeypatch):
    """Three images and the consolidation: each is one fsync of a file and one rename."""
    expected = small_run(model, images, "whole.h5", limit=3)
    calls = []

    def counted(function):
        def call(*args):
            if function.__name__ == "replace" or not os.path.isdir(args[0]):  # noqa: PTH112
                calls.append(function)
                if len(calls) == failing_write:
                    raise OSError(errno.ENOSPC, "No space left on device")
            return function(*args)

        return call

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", counted(os.fsync))
        patch.setattr(Path, "replace", counted(Path.replace))
        small_run(model, images, limit=3)
    finished = (failing_write - 1) // 2
    if finished:
        np.testing.assert_array_equal(open_run("run.h5").column("logits"), expected.column("logits")[:finished])
    assert small_run(model, images, limit=3).computed == 3 - finished
    assert open_run("run.h5").keys == expected.keys
    assert not Path("run.h5.parts").exists()


def test_a_reader_follows_its_images_when_the_parts_are_merged(model, images):
    small_run(model, images, limit=4, shard=(0, 2))
    early = open_run("run.h5")
    whole = small_run(model, images, limit=4)
    np.testing.assert_array_equal(early.column("logits"), whole.column("logits")[::2])


def test_a_second_writer_is_refused(model, images):
    with RunWriter(Path("run.h5"), {}), pytest.raises(InputError, match="Another process"):
        small_run(model, images, limit=1)


def test_a_reader_notices_when_the_reward_changes_under_it(model, images):
    run = small_run(model, images, limit=1)
    with pytest.warns(UserWarning):
        small_run(model, images, limit=1, reward="msp")
    with pytest.raises(InputError, match="open it again"):
        run.order_strength()


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("notes"), "not HDF5"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cut short"),
        (lambda path: h5py.File(path, "w").close(), "not a run"),
        (newer, "format version 99"),
    ],
)
def test_other_files_are_named_and_never_overwritten(spoil, message, model, images):
    path = small_run(model, images, limit=1).path
    spoil(path)
    before = path.read_bytes()
    for use in (lambda: open_run(path), lambda: small_run(model, images, limit=1)):
        with pytest.raises(InputError, match=message):
            use()
    assert path.read_bytes() == before
