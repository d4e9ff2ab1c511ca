import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from zero_shot_helpers import save_tiny

from interact_ood import InputError, evaluate, explain, fit_detector, load_detector, load_model

BLOCKS = np.random.default_rng(0).integers(0, 256, (12, 6, 7, 3), dtype=np.uint8)
PICTURES = [Image.fromarray(block).resize((40, 36), Image.Resampling.BICUBIC) for block in BLOCKS]
CLASSES = ["cat", "dog", "snowy_owl"]


@torch.no_grad()
def called_directly(place, prompts, pictures):
    """Return transformers' own logits, and MCM of its embeddings."""
    tokens = transformers.AutoTokenizer.from_pretrained(place)(prompts, padding="max_length", return_tensors="pt")
    pixels = transformers.AutoImageProcessor.from_pretrained(place)(pictures, return_tensors="pt")
    output = transformers.AutoModel.from_pretrained(place)(**tokens, **pixels)
    cosines = output.image_embeds.double() @ output.text_embeds.double().T
    return output.logits_per_image.numpy(), cosines.softmax(1).amax(1).numpy()


@pytest.mark.parametrize("kind", ["clip", "siglip"])
@pytest.mark.parametrize("prompt", [None, "a sketch of {}"])
def test_the_logits_and_mcm_are_those_of_transformers(kind, prompt):
    save_tiny(kind)
    prompts = [(prompt or "a photo of a {}").format(name) for name in ("cat", "dog", "snowy owl")]
    logits, mcm = called_directly(kind, prompts, PICTURES)
    model = load_model(f"hf:{kind}", classes=CLASSES, prompt=prompt)
    scores = evaluate(model, PICTURES[:6], PICTURES[6:], score=["own", "mcm"])["scores"]
    np.testing.assert_allclose([scores["mcm"], scores["own: mcm"]], [mcm, mcm], atol=1e-6)
    assert scores["predicted"] == logits.argmax(1).tolist()
    np.testing.assert_allclose(explain(model, PICTURES[0], players=2).logits[-1], logits[0], atol=1e-4)
    assert explain(model, PICTURES[0], players=2, reward="mcm").values[-1] == pytest.approx(mcm[0], abs=1e-6)

    two = load_model(model, classes=["dog", "cat"])
    np.testing.assert_allclose(explain(two, PICTURES[0], players=2).logits[-1], logits[0, [1, 0]], atol=1e-4)
    assert model.n_classes == 3 and two.fingerprint() != model.fingerprint()


@pytest.mark.parametrize("kind", ["clip", "siglip"])
@pytest.mark.parametrize("classes", [CLASSES, None])
def test_a_detector_is_saved_without_the_text_encoder(kind, classes):
    save_tiny(kind)
    detector = fit_detector(load_model(kind, classes=classes), PICTURES, false_alarms=0.2)
    assert detector.score.name == ("own: mcm" if classes else "knn")
    shutil.rmtree(kind)
    assert not any("text_model" in name for name in load_file(detector.save("d")))
    assert load_detector("d").check(PICTURES).rows == detector.check(PICTURES).rows


def test_the_commands_take_a_zero_shot_model(cli):
    save_tiny("clip")
    for place, picture in enumerate(PICTURES):
        folder = Path("pets", CLASSES[place % 2]) if place < 8 else Path("other")
        folder.mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"{place}.png")
    model = ["--model", "clip", "--classes", "cat,dog", "--prompt", "a sketch of {}", "--dataset", "pets"]
    assert "a sketch of" in " ".join(cli("evaluate", *model, "--ood", "other", "--verbose").stdout.split())
    assert "mcm" in cli("why", *model, "--ood", "other", "--grid", 2, "--budget", 64, "--cases", 1, "-v").stdout
    cli("attribute", *model, "--players", 3, "--reward", "mcm", "--out", "run.h5")
    assert "mcm" in cli("fit", *model, "--false-alarms", 0.2, "--out", "d").stdout


def test_what_cannot_be_zero_shot_is_refused(model):
    save_tiny("clip")
    for options, words in [
        ({"classes": ["cat"]}, "two or more"),
        ({"prompt": "a {}"}, "two or more"),
        ({"classes": "cat,dog,"}, "empty"),
        ({"classes": "cat,dog,cat"}, "2 times"),
        ({"classes": CLASSES, "prompt": "a photo"}, "no {}"),
        ({"classes": CLASSES, "prompt": "a " * 20 + "{}"}, "alike"),
    ]:
        with pytest.raises(InputError, match=words):
            load_model("clip", **options)
    with pytest.raises(InputError, match="reads no text"):
        load_model(model, prompt="a {}")
    with pytest.raises(InputError, match="zero-shot"):
        evaluate(model, PICTURES[:6], PICTURES[6:], score="mcm")


def test_the_published_siglip_equals_transformers(hub):
    pytest.importorskip("sentencepiece")
    name = "google/siglip-base-patch16-224"
    _, mcm = called_directly(name, ["a photo of a cat", "a photo of a dog"], PICTURES[:4])
    report = evaluate(load_model(f"hf:{name}", classes=["cat", "dog"]), PICTURES[:2], PICTURES[2:4], score="mcm")
    np.testing.assert_allclose(report["scores"]["mcm"], mcm, atol=1e-6)
