"""A study notices changes to the user's code and files, and withdraws what it has measured wrongly."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import interact_ood
from interact_ood import InputError
from interact_ood.studies import migration, run
from interact_ood.studies.parsing import read_study
from interact_ood.studies.workspace import Workspace

STUDY = """
models = ["{model}"]
[data.own]
dataset = "id"
far = ["far.npy"]
[attribute]
players = 5
id_images = 2
ood_images = 2
stability_images = 0
"""
CODE = """
import interact_ood
from torch import nn
from parts import activation, penalty

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.fc = nn.Conv2d(3, 4, 3), nn.Linear(4, 2)

    def forward(self, x):
        return self.fc(activation(self.conv(x)).mean((2, 3)))

class Mine(interact_ood.Method):
    def loss(self, network, batch):
        logits = network(batch.augmented())
        return nn.functional.cross_entropy(logits, batch.labels) + penalty(logits, batch.epoch)
"""


def write_parts(activation="x.relu()", penalty="0"):
    Path("parts.py").write_text(f"def activation(x): return {activation}\ndef penalty(z, epoch): return {penalty}")


def draw(path, seed):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (16, 16, 3), dtype="u1")).save(path)


@pytest.fixture(autouse=True)
def files(scratch):
    for seed, (split, label, index) in enumerate(np.ndindex(2, 2, 12)):
        draw(f"id/{('train', 'test')[split]}/{'ab'[label]}/{index:02}.bmp", seed)
    np.save("far.npy", np.random.default_rng(99).integers(0, 256, (8, 16, 16, 3), dtype="u1"))
    Path("code.py").write_text(CODE)
    write_parts()


@pytest.fixture
def no_pages(monkeypatch):
    monkeypatch.setattr(run, "write_report", lambda *args: "")


def study(out="out", **options):
    return interact_ood.study("study.toml", out, progress=False, device="cpu", allow_code=True, **options)


def numbers(report):
    assert not report.facts["failures"]
    return report["sets"].rows, report["profiles"].rows, report["models"]["weights"]


TRAINED = '[methods.mine]\nmethod = "code.py:Mine"\nepochs = 2'
GIVEN = '[methods.given]\ncheckpoint = "weights.pt"'


@pytest.mark.parametrize(
    ("method", "change"),
    [
        (TRAINED, lambda: write_parts(activation="x.tanh()")),
        (TRAINED, lambda: write_parts(penalty="epoch * z.square().mean()")),
        (TRAINED, lambda: draw("id/train/a/01.bmp", 100)),
        (GIVEN, lambda: write_parts(activation="x.tanh()")),
        (GIVEN, lambda: Image.new("RGB", (16, 16), "white").save("id/test/a/01.bmp")),
    ],
    ids=["model", "loss", "training-image", "given-model", "test-image"],
)
def test_after_an_edit_a_study_equals_a_fresh_one(method, change, no_pages):
    Path("study.toml").write_text(STUDY.format(model="code.py:Net") + method)
    torch.save(interact_ood.load_model("code.py:Net").network.state_dict(), "weights.pt")
    study()
    stored = {file: file.read_bytes() for file in Path("out/models").rglob("*.safetensors")}
    assert study(dry_run=True).facts["recorded"] == 1
    change()
    assert study(dry_run=True).facts["recorded"] == 0
    assert numbers(study()) == numbers(study("fresh"))
    assert all(file.read_bytes() == content for file, content in stored.items())


def test_training_is_not_resumed_with_other_code():
    def train():
        images = interact_ood.load_dataset("id", "train")
        return interact_ood.train("code.py:Mine", "resnet8", images, "out", epochs=1, progress=False)

    assert train()["epochs"].rows == train()["epochs"].rows
    write_parts(penalty="z.mean()")
    with pytest.raises(InputError, match="no longer computes the same loss"):
        train()


def as_first_released(folder):
    workspace = Workspace(read_study(Path("study.toml")), Path("out"), None, False)
    for file in Path(folder).glob("*.json"):
        text = file.read_text()
        for name, split in (("id", "train"), ("id", "test"), ("far.npy", "test")):
            former = migration._set_identity(workspace.inputs.images(name, split))
            text = text.replace(workspace.digests.of_set(name, split), former)
        stored = json.loads(text)
        for section in stored["sections"].values():
            section.pop("checks"), section.pop("logits", None)
        file.write_text(json.dumps(stored))


def test_an_early_result_of_the_users_code_is_reported_but_not_built_on(no_pages):
    Path("study.toml").write_text(STUDY.format(model="code.py:Net") + TRAINED)
    recorded = numbers(study())
    as_first_released("out/results")
    with pytest.raises(InputError, match="no check of your code"):
        study(dry_run=True)
    assert numbers(study(report_only=True)) == recorded


def test_an_early_result_of_a_given_checkpoint_is_measured_again(no_pages):
    Path("study.toml").write_text(STUDY.format(model="code.py:Net") + GIVEN)
    torch.save(interact_ood.load_model("code.py:Net").network.state_dict(), "weights.pt")
    before = numbers(study())
    as_first_released("out/results")
    write_parts(activation="x.tanh()")
    assert before != numbers(study()) == numbers(study("fresh"))


def test_own_scores_without_their_weights_are_reported_but_not_built_on(no_pages):
    Path("score.py").write_text("def bright(images): return images.mean((1, 2, 3))")
    methods = '[evaluate]\nscores = ["score.py:bright"]\n[methods.ce]\nepochs = 1'
    Path("study.toml").write_text(STUDY.format(model="code.py:Net") + methods)
    recorded = study()["scores"].rows
    shutil.rmtree("out/models")
    with pytest.raises(InputError, match="are not here"):
        study()
    assert study(report_only=True)["scores"].rows == recorded


def test_a_page_names_blank_players_and_which_changes_are_relative():
    for file in Path("id/test").rglob("*.bmp"):
        Image.fromarray(np.pad(np.array(Image.open(file))[:, :8], ((0, 0), (0, 8), (0, 0)))).save(file)
    text = STUDY.format(model="resnet8").replace("[attribute]", '[attribute]\nbaseline = "black"')
    Path("study.toml").write_text(text + "[degrees.whole]\nimages = 2\nbudget = 64\n[methods.ce]\nepochs = 1")
    report = study()
    page = Path(report.facts["report"]).read_text()
    assert "zero there by construction" in page.partition('<h2 id="cautions">')[2].partition("<h2")[0]
    (units,) = (note for note in report.notes if "mean degree is relative" in note)
    assert "percentage points" in units and units in page


def test_early_t2fnorm_scores_are_withdrawn_until_they_are_measured_again():
    methods = '[starts.first]\nepochs = 1\n[training]\nepochs = 1\nstart = "first"\n[methods.ce]\n[methods.t2fnorm]\n'
    methods += '[methods.scratch]\nmethod = "t2fnorm"\nstart = "scratch"'
    Path("study.toml").write_text(STUDY.format(model="resnet8") + methods)
    expected = numbers(study())
    as_first_released("out/results")
    shutil.move("out/models", "away")
    report = study()
    left = {(row["method"], row["score"]) for row in report["sets"].rows}
    assert left == {("ce", "own"), ("ce", "energy"), ("scratch", "own")}
    assert report["claims"].where(method="t2fnorm")["verdict"][0] == "not measured"
    assert "withdrawn for t2fnorm" in " ".join(report.notes) and report["profiles"].rows == expected[1]
    shutil.move("away", "out/models")
    assert numbers(study()) == expected


def test_a_score_of_a_replaced_formula_is_withdrawn_until_it_is_measured_again(no_pages):
    methods = '[evaluate]\nscores = ["gen", "max-logit"]\n[methods.ce]\nepochs = 1'
    Path("study.toml").write_text(STUDY.format(model="code.py:Net") + methods)
    recorded = study()["scores"].rows
    (file,) = Path("out/results").glob("*.json")
    file.write_text(file.read_text().replace(", in float64", ""))
    report = study(report_only=True)
    assert "gen" not in report["scores"]["score"] and "max-logit" in report["scores"]["score"]
    assert "score gen are withdrawn" in " ".join(report.notes)
    assert study()["scores"].rows == recorded


def test_a_study_chooses_files_as_a_command_does():
    photo = np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype="u1")
    for folder in ("own/train/a", "own/train/b", "own/test/a", "own/test/b", "other"):
        Path(folder).mkdir(parents=True)
        Image.fromarray(photo).save(f"{folder}/1.jpg")
        Image.new("L", (32, 32)).save(f"{folder}/1.png")
    text = 'models = ["resnet8"]\nmethods.ce = {{}}\n[data.own]\nfar = "other"\n{}'
    Path("masks.toml").write_text(text.format(""))
    with pytest.raises(InputError, match="looks like the segmentation mask"):
        interact_ood.study("masks.toml", dry_run=True)
    Path("masks.toml").write_text(text.format('files = "*.jpg"'))
    assert len(interact_ood.study("masks.toml", dry_run=True)["plan"].rows) == 1
