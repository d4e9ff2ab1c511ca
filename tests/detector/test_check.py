import csv
import io
import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

from interact_ood import InputError, evaluate, fit_detector, load_dataset
from interact_ood.datasets import streams
from interact_ood.detection.detector import checking


@pytest.fixture
def detector(model, pictures):
    detector = fit_detector(model, pictures(80))
    detector.save("d")
    return detector


def stripes(count):
    pixels = np.zeros((count, 32, 32, 3), np.uint8)
    pixels[:, ::2] = 255 - np.arange(count)[:, None, None, None]
    return pixels


def test_scores_are_evaluates_and_p_values_are_ranks(model, pictures):
    inside, new = pictures(39), pictures(30, 1)
    table = fit_detector(model, inside, "energy", false_alarms=0.1).check(new)
    report = evaluate(model, inside, {"new": new}, score="energy")
    known, scores = report.arrays["energy on ID"], report.arrays["energy on new"]
    np.testing.assert_allclose(table["score"], scores, rtol=1e-6)
    assert table["p_value"] == [(1 + (known <= score).sum()) / 40 for score in scores]
    assert table["flagged"] == [p_value <= 0.1 for p_value in table["p_value"]]
    assert table["predicted"] == report["scores"].where(set="new")["predicted"]


def test_every_form_of_images_gives_the_same_scores(detector, pictures, folder_of):
    pixels = pictures(3, 1)
    files = sorted(Path(folder_of("new", pixels)).iterdir())
    floats = torch.tensor(detector.model.preprocessing.normalise(pixels)).float()
    expected = detector.check(pixels)["score"]
    loader = DataLoader(TensorDataset(floats), 2)
    for form in ("new", files, load_dataset("new"), list(map(Image.fromarray, pixels)), floats, loader):
        np.testing.assert_allclose(detector.check(form)["score"], expected, atol=1e-6)
    for one in (files[0], pixels[0], Image.fromarray(pixels[0]), floats[0]):
        np.testing.assert_allclose(detector.check(one)["score"], expected[:1], atol=1e-6)


def test_floats_that_the_threshold_does_not_hold_for_are_refused(detector, pictures):
    with pytest.raises(InputError, match="shape"):
        detector.check(torch.randn(2, 3, 40, 40))
    with pytest.raises(InputError, match="normalise"):
        detector.check(torch.tensor(pictures(4)).permute(0, 3, 1, 2) / 255)
    of_floats = fit_detector(detector.model.network, torch.randn(20, 3, 32, 32), "energy")
    with pytest.raises(InputError, match="fitted on floats"):
        of_floats.check(pictures(2))


def test_exit_codes_and_the_verdict_on_a_batch(detector, cli, pictures, folder_of):
    folder_of("known", pictures(80))
    folder_of("odd", stripes(10))
    accepted = next(row["name"] for row in detector.check("known").rows if row["p_value"] > 0.5)
    assert "accepted" in cli("check", "d", accepted).stdout
    assert not json.loads(cli("check", "d", "known", "--json", code=None).stdout)["exceeds_guarantee"]
    result = json.loads(cli("check", "d", "odd", accepted, "--json", code=3).stdout)
    assert [image["flagged"] for image in result["images"]] == [True] * 10 + [False]
    assert result["exceeds_guarantee"] and result["n_flagged"] == 10
    cli("check", "absent", "odd", code=1)


def test_an_unreadable_image_is_named_and_never_accepted(detector, cli, pictures, folder_of, monkeypatch):
    monkeypatch.setattr(streams, "PART", 2)
    folder_of("new", pictures(5, 1))
    for name in ("000", "001", "003"):
        Path(f"new/{name}.png").write_text("no image")
    table = detector.check(["new", "absent.png"])
    unreadable = [row for row in table.rows if row["score"] is None]
    assert [row["name"] for row in unreadable] == ["new/000.png", "new/001.png", "new/003.png", "absent.png"]
    assert all(row["flagged"] and row["name"] in row["error"] for row in unreadable)
    assert "UNREADABLE" in cli("check", "d", "new/000.png", code=3).stdout

    printed = cli("check", "d", "new", "absent.png", "--csv", code=3).stdout
    assert [row["name"] for row in csv.DictReader(io.StringIO(printed))] == table["name"]
    cli("check", "d", "new", "absent.png", "--out", "verdicts.json", code=3)
    assert json.loads(Path("verdicts.json").read_text())["images"] == table.rows


def test_names_stay_text(detector, cli, pictures):
    name = "=1+1\x1b[31m.png"
    Image.fromarray(pictures(1)[0]).save(name)
    assert "\x1b" not in cli("check", "d", name, code=None).stdout
    assert "\n'=1+1" in cli("check", "d", name, "--csv", code=None).stdout


def test_masks_and_empty_folders_are_refused(detector, pictures):
    Path("tiles").mkdir()
    with pytest.raises(InputError, match="no images"):
        detector.check("tiles")
    Image.fromarray(pictures(1)[0]).save("tiles/a.jpg")
    Image.new("L", (32, 32)).save("tiles/a.png")
    with pytest.raises(InputError, match="mask"):
        detector.check("tiles")
    assert detector.check("tiles", files="*.jpg")["name"] == ["tiles/a.jpg"]


def test_nothing_but_a_name_is_kept_of_each_file(detector, pictures, monkeypatch):
    monkeypatch.setattr(streams, "PART", 50)
    Image.fromarray(pictures(1)[0]).save("one.bmp")

    def held_at_the_end(count):
        Path(str(count)).mkdir()
        for number in range(count):
            os.link("one.bmp", f"{count}/{number}.bmp")
        tracemalloc.start()
        for _ in checking.Check(detector, str(count)):
            held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return held

    held_at_the_end(50)
    assert held_at_the_end(600) - held_at_the_end(100) < 500 * 300  # a row alone takes more than 300 bytes


def test_evaluate_takes_a_saved_detector(detector, cli, pictures, folder_of):
    sets = ["--dataset", folder_of("fresh", pictures(10, 1)), "--ood", folder_of("odd", stripes(10))]
    result = json.loads(cli("evaluate", "--detector", "d", *sets, "--json").stdout)
    assert result["threshold"] == detector.threshold and result["tables"]["thresholds"][1]["flagged"] == 1
    assert "--k" in cli("evaluate", "--detector", "d", *sets, "--k", 3, code=2).stderr
    assert "--score" in cli("evaluate", "--detector", "d", *sets, "--score", "energy", code=1).stderr


def test_every_picture_of_a_folder_gets_a_verdict(detector, pictures, folder_of):
    folder = Path(folder_of("mixed", pictures(1, seed=1)))
    Image.fromarray(pictures(1, seed=2)[0]).save(folder / "web.jfif", "JPEG")
    (folder / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    Image.fromarray(np.full((32, 32), 1000, np.uint16)).save(folder / "dark.png")
    (folder / "notes.txt").write_text("no picture")
    rows = {Path(row["name"]).name: row for row in detector.check(folder).rows}
    assert {name for name, row in rows.items() if row["score"] is not None} == {"000.png", "web.jfif"}
    assert {name for name, row in rows.items() if row["error"] and row["flagged"]} == {"phone.HEIC", "dark.png"}
    assert len(rows) == 4


def test_the_file_of_an_array_and_a_glob_give_the_scores_of_their_images(detector, pictures, folder_of):
    pixels = pictures(3, seed=1)
    np.save("new.npy", pixels)
    expected = detector.check(pixels)["score"]
    assert detector.check("new.npy")["score"] == pytest.approx(expected)
    assert sorted(detector.check(Path(folder_of("new", pixels)).glob("*.png"))["score"]) == pytest.approx(
        sorted(expected)
    )


def test_a_score_that_is_centred_within_its_batch_is_refused(model, pictures):
    def centred(images):
        spreads = images.flatten(1).std(1)
        return spreads - spreads.mean()

    pixels = pictures(40)
    mirrored_halves = np.concatenate([pixels, pixels[:, :, ::-1]])  # each half has the same mean
    with pytest.raises(InputError, match="rest of its batch"):
        fit_detector(model, mirrored_halves, score=centred)
