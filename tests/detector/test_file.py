import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from pytorch_ood import detector as theirs
from safetensors.torch import load_file
from torch import nn

from interact_ood import InputError, Score, fit_detector, load_detector, load_model, train
from interact_ood.detection import SCORES
from interact_ood.detection.detector import format as file_format
from interact_ood.models.hugging_face import network_from_settings

STORED = Path(__file__).parents[1] / "stored" / "detector-1"
OWN_CODE = """
from torch import nn
from interact_ood import Score

def network():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.{activation}()
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 3))

spread = Score(lambda logits: logits.{statistic}(1), "logits")
"""

pytestmark = pytest.mark.filterwarnings("ignore:.*(estimates a covariance|ImageNet weights|near chance)")


def assert_returns(detector, new, **own):
    loaded = load_detector(detector.save("saved.detector"), **own)
    before, after = detector.check(new), loaded.check(new)
    np.testing.assert_allclose(after["score"], before["score"], rtol=1e-6)
    assert np.ptp(before["score"]) > 0
    assert (after["predicted_name"], after["p_value"]) == (before["predicted_name"], before["p_value"])
    assert (loaded.threshold, str(loaded)) == (detector.threshold, str(detector))
    assert loaded.score.record() == detector.score.record()
    return loaded


@pytest.mark.parametrize("score", [name for name in SCORES if name != "mcm"])
def test_every_named_score_returns(model, pictures, score):
    training = pictures(40, 1), np.arange(40) % 2
    assert_returns(fit_detector(model, pictures(20), score, training), pictures(4, 2))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("zoo:t2fnorm", {}),
        ("zoo:csi", {"logits": "ensemble"}),
        ("resnet18", {"untrained": True, "input_size": 72, "assume": {"stem_pool": False}}),
        ("timm:test_resnet", {"untrained": True, "input_size": 32}),
    ],
)
def test_the_libraries_networks_return(pictures, name, options):
    detector = fit_detector(load_model(name, **options), pictures(4), "energy", false_alarms=0.2)
    assert assert_returns(detector, pictures(3, 1)).model.fingerprint() == detector.model.fingerprint()


@pytest.mark.parametrize("kind", ["classifier", "backbone", "timm", "module"])
def test_a_hugging_face_model_returns_without_its_folder(pictures, kind):
    config = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    if kind == "timm":
        timm.models._hub.save_for_hf(timm.create_model("test_resnet", num_classes=3), "tiny", safe_serialization=True)
    else:
        network = transformers.ViTModel if kind == "backbone" else transformers.ViTForImageClassification
        network(transformers.ViTConfig(intermediate_size=8, **config)).save_pretrained("tiny")
        transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("tiny")
    own = {"model": network.from_pretrained("tiny")} if kind == "module" else {}
    model = load_model(own.get("model", "hf:tiny"))
    detector = fit_detector(model, pictures(12), "knn" if kind == "backbone" else "energy", false_alarms=0.2)
    shutil.rmtree("tiny")
    assert assert_returns(detector, pictures(3, 1, (50, 40)), **own).model.preprocessing.processor
    assert str(Path.cwd()).encode() not in Path("saved.detector").read_bytes()


@pytest.mark.parametrize("name", ["squeezenet1_1", "mine.py:network"])
def test_a_checkpoint_of_train_returns(images, pictures, name):
    Path("mine.py").write_text(OWN_CODE.format(activation="ReLU", statistic="std"))
    own = {"model": name} if ":" in name else {}
    train("ce", name, images, "trained", epochs=1, input_size=32, progress=False)
    model = load_model(checkpoint="trained", **own)
    assert_returns(fit_detector(model, pictures(9, 2), "energy", false_alarms=0.2), pictures(3, 1), **own)


def test_own_code_is_named_again_and_must_behave_the_same(pictures, cli, folder_of):
    Path("mine.py").write_text(OWN_CODE.format(activation="ReLU", statistic="std"))
    own = {"model": "mine.py:network", "score": "mine.py:spread"}
    detector = fit_detector(load_model(own["model"], input_size=32, seed=5), pictures(20), own["score"])
    assert_returns(detector, pictures(3, 1), **own)
    named = ["--model", own["model"], "--score", own["score"]]
    assert "accepted" in cli("check", "saved.detector", folder_of("new", pictures(5)), *named, code=None).stdout
    for name in own:
        with pytest.raises(InputError, match=f"name it again with `{name}`"):
            load_detector("saved.detector", **own | {name: None})
    # No made-up image reaches the 6 of ReLU6.
    for activation, statistic, culprit in [
        ("Tanh", "std", "model"),
        ("ReLU6", "std", "model"),
        ("ReLU", "var", "score"),
    ]:
        Path("mine.py").write_text(OWN_CODE.format(activation=activation, statistic=statistic))
        with pytest.raises(InputError, match=f"The {culprit} gives other"):
            load_detector("saved.detector", **own)


def test_a_module_that_is_given_again_keeps_its_own_weights():
    fitted, fresh = (torchvision.models.squeezenet1_1(num_classes=3) for _ in range(2))
    weights = fresh.classifier[1].weight.clone()
    detector = fit_detector(fitted, torch.randn(9, 3, 32, 32), "energy", false_alarms=0.2)
    assert_returns(detector, torch.randn(3, 3, 32, 32), model=fresh)
    assert torch.equal(fresh.classifier[1].weight, weights) and fresh.training


def test_a_library_network_that_was_changed_counts_as_ones_own(model, pictures):
    model.network.trunk.relu = nn.ReLU6()
    detector = fit_detector(model, pictures(20), "energy")
    with pytest.warns(UserWarning, match="not as its library builds it"):
        assert_returns(detector, pictures(3, 1), model=model)
    with pytest.raises(InputError, match="name it again"):
        load_detector("saved.detector")


@pytest.mark.parametrize(
    "build",
    [
        lambda model: theirs.KNN(model.features, k=2),
        lambda model: theirs.Mahalanobis(model.features),
        lambda model: theirs.TemperatureScaling(model),
        lambda model: theirs.Entropy(model),
    ],
)
def test_a_detector_of_pytorch_ood_returns_with_its_fit(model, pictures, build):
    detector = fit_detector(model, pictures(20), build(model), (pictures(30, 1), np.arange(30) % 10))
    assert_returns(detector, pictures(3, 2), score=build(model))


@pytest.mark.filterwarnings("ignore:.*is random")
def test_a_score_that_could_not_return_is_not_saved(model, pictures):
    detector = fit_detector(model, pictures(20), Score(lambda logits: torch.rand(len(logits)), "logits"))
    with pytest.raises(InputError, match="repeats itself"):
        detector.save("random.detector")
    assert not list(Path().iterdir())


def test_a_random_model_is_not_saved():
    network = nn.Sequential(nn.Flatten(), nn.Linear(12, 3))
    network.register_forward_hook(lambda module, inputs, logits: logits + torch.rand_like(logits))
    with pytest.raises(InputError, match="it is random"):
        fit_detector(network, torch.randn(20, 3, 2, 2), "energy").save("random.detector")


@pytest.fixture
def saved(model, pictures):
    return fit_detector(model, pictures(40)).save("saved.detector")


def test_another_process_needs_no_cache_and_no_data(saved, pictures, folder_of):
    folder_of("new", pictures(5, 1))
    Path("empty").mkdir()
    empty = dict.fromkeys(["HOME", "HF_HOME", "TORCH_HOME", "INTERACT_OOD_CACHE"], str(Path("empty").resolve()))
    command = [sys.executable, "-m", "interact_ood_cli", "check", saved, "new", "--json"]
    result = subprocess.run(command, env=os.environ | empty | {"HF_HUB_OFFLINE": "1"}, stdout=subprocess.PIPE)
    scores = [image["score"] for image in json.loads(result.stdout)["images"]]
    np.testing.assert_allclose(scores, load_detector(saved).check("new")["score"], atol=1e-6)


def test_a_file_that_is_cut_short_damaged_or_newer_is_named_as_such(saved, checkpoint):
    whole = saved.read_bytes()
    header = int.from_bytes(whole[:8], "little")

    def assert_refused(content, words):
        Path("bad").write_bytes(content)
        with pytest.raises(InputError, match=words):
            load_detector("bad")

    for length in (0, 5, 30, header, header + 100, len(whole) - 1):
        assert_refused(whole[:length], "is cut short")
    for place in [*range(60, header, 211), *range(header + 8, len(whole), 50_021), len(whole) - 1]:
        assert_refused(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :], "damaged|cut short")
    assert_refused(whole + b"more", "is damaged")
    assert_refused(whole.replace(b'version\\": 1', b'version\\": 2'), "version 2.*upgrade")
    assert_refused(checkpoint.read_bytes(), "not the file of a detector")


@pytest.mark.parametrize("family", ["32 px", "torchvision", "timm", "transformers", "user", "score"])
def test_a_file_cannot_name_code_to_run(saved, family):
    Path("mine.py").write_text("open('ran', 'w')")
    description, tensors = file_format.read_file(saved)
    if family == "score":
        description = replace(description, score=replace(description.score, built_in="mine.py:run"))
    else:
        settings = {"config.json": {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "../x.py": {}}
        model = replace(description.model, family=family, name="mine.py:run", settings_files=settings)
        description = replace(description, model=model)
    file_format.write_file(saved, description, tensors)
    with pytest.raises(InputError):
        load_detector(saved)
    assert not Path("ran").exists()


def test_settings_that_would_fetch_code_are_dropped():
    config = transformers.ViTConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
    settings = json.loads(config.to_json_string()) | dict.fromkeys(
        ["attn_implementation", "_attn_implementation_internal"], "no such"
    )
    network = network_from_settings({"config.json": settings}, "tiny", pooled=True)
    assert network.trunk.model.config._attn_implementation != "no such"


def test_a_picture_is_saved_only_if_asked(model, pictures):
    detector = fit_detector(model, pictures(20), "energy")
    assert {name.partition(".")[0] for name in load_file(detector.save("plain"))} == {
        *("model", "calibration", "training_keys", "checksum")
    }
    typical = load_detector(detector.save("pictured", with_picture=True)).typical
    assert detector.check(typical[None].repeat(2, 0))["score"][0] == pytest.approx(detector.calibration.scores[10])


def test_only_a_detector_is_replaced(saved):
    Path("weights.pt").write_text("precious")
    with pytest.raises(InputError, match="not a detector"):
        load_detector(saved).save("weights.pt")
    assert Path("weights.pt").read_text() == "precious"
    load_detector(saved).save(saved)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="this system has no SIGKILL")
def test_a_kill_while_saving_leaves_the_earlier_file_whole(saved, checkpoint, pictures):
    np.save("other.npy", pictures(20, 1))
    before = saved.read_bytes()
    killed = "import os, interact_ood_cli; os.fsync = lambda _: os.kill(os.getpid(), 9); interact_ood_cli.main()"
    arguments = ["fit", "--checkpoint", checkpoint, "--dataset", "other.npy", "--score", "energy", "--out", saved]
    assert subprocess.run([sys.executable, "-c", killed, *arguments]).returncode == -signal.SIGKILL
    assert saved.read_bytes() == before


def test_the_stored_sample_opens_whole():
    expected = json.loads((STORED / "expected.json").read_text())
    detector = load_detector(STORED / "sample.detector", device="cpu")
    table = detector.check(np.load(STORED / "new.npy"))
    assert (detector.threshold, detector.false_alarms) == (expected["threshold"], 0.1)
    np.testing.assert_allclose(table["score"], expected["score"], atol=1e-5)
    for column in ("p_value", "flagged", "predicted_name"):
        assert table[column] == expected[column]
    assert detector.typical.shape == (3, 32, 32) and len(detector.training_keys) == 21
