import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import interact_ood
from interact_ood import InputError, evaluate, explain, load_model

BLOCKS = np.random.default_rng(0).integers(0, 256, (24, 6, 7, 3), dtype=np.uint8)
PICTURES = [Image.fromarray(one).resize((70, 50), Image.Resampling.BICUBIC) for one in BLOCKS]
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}


def saved(kind):
    labels = {"id2label": {0: "cat", 1: "<b>$dog", 2: "owl"}}
    if kind == "vit":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(intermediate_size=8, **TINY, **labels))
        processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    elif kind == "resnet":
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], **labels)
        model = transformers.ResNetForImageClassification(config)
        processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    else:
        model = transformers.Dinov2Model(transformers.Dinov2Config(**TINY))
        processor = transformers.BitImageProcessor(size={"shortest_edge": 36}, crop_size={"height": 32, "width": 32})
    model.eval().save_pretrained(kind)
    processor.save_pretrained(kind)
    return model, processor


@pytest.mark.filterwarnings("error:The processor")
@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_a_folder_gives_its_own_logits_with_its_own_processor_and_labels(kind):
    theirs, processor = saved(kind)
    expected = theirs(**processor(PICTURES[0], return_tensors="pt")).logits[0].detach()
    for name in (kind, f"hf:{kind}"):
        model = load_model(name)
        assert list(model.classes) == ["cat", "<b>$dog", "owl"]
        found = explain(model, PICTURES[0], players=2).logits[-1]
        np.testing.assert_allclose(found, expected, atol=0.02 * float(expected.abs().max()))
    assert evaluate(model, PICTURES[:4], PICTURES[4:8], score="react", training_images=PICTURES[8:])["metrics"].rows


def test_a_backbone_works_with_the_scores_of_features_and_refuses_the_others():
    theirs, processor = saved("dino")
    model, options = load_model("dino"), {"training_images": PICTURES[8:], "k": 2}
    batch = processor(PICTURES, return_tensors="pt")["pixel_values"]
    unit = torch.nn.functional.normalize(theirs(batch).pooler_output.detach())
    expected = -(torch.cdist(unit[:8], unit[8:]).sort().values[:, 1] ** 2).numpy()
    report = evaluate(model, PICTURES[:4], PICTURES[4:8], **options)
    np.testing.assert_allclose(report["scores"].to_pandas()["own: knn"], expected, rtol=0.1)
    assert "no classifier" in report.findings[0]
    whole = explain(model, PICTURES[0], players=2, reward="knn", **options).values[-1]
    assert whole == pytest.approx(expected[0], rel=0.1)
    with pytest.warns(UserWarning):
        report = interact_ood.why(model, PICTURES[:4], image=PICTURES[5], budget=64, **options)
    assert report.facts["cases"][0]["score"] == pytest.approx(expected[5], rel=0.1)
    with pytest.raises(InputError, match="needs a classifier"):
        evaluate(model, PICTURES[:4], PICTURES[4:8], score="energy")
    with pytest.raises(InputError, match="classif"):
        explain(model, PICTURES[0], players=2)


def test_a_models_own_code_is_never_run():
    saved("vit")
    Path("vit/mine.py").write_text("open('ran', 'w')")
    own = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    Path("vit/config.json").write_text(json.dumps(json.loads(Path("vit/config.json").read_text()) | own))
    with pytest.raises(InputError, match="never run"):
        load_model("vit")
    assert not Path("ran").exists()


def test_missing_weights_are_not_made_up():
    saved("dino")
    config = json.loads(Path("dino/config.json").read_text()) | {"architectures": ["Dinov2ForImageClassification"]}
    Path("dino/config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"no weights for .*classifier"):
        load_model("dino")


@pytest.mark.filterwarnings("error:The processor")
@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "microsoft/resnet-50", "facebook/dinov2-small"])
def test_published_models_work_by_name(name, hub):
    model, picture = load_model(f"hf:{name}"), interact_ood.load_images()[0]
    batch = transformers.AutoImageProcessor.from_pretrained(name)(Image.fromarray(picture), return_tensors="pt")
    kind = transformers.AutoModel if model.is_backbone else transformers.AutoModelForImageClassification
    with torch.no_grad():
        output = kind.from_pretrained(name)(**batch)
    rows = output.pooler_output if model.is_backbone else output.logits
    largest = interact_ood.Score(lambda rows: rows.amax(dim=1), "features" if model.is_backbone else "logits")
    found = evaluate(model, [Image.fromarray(picture)], score=largest)["scores"].rows[0]
    assert found[largest.name] == pytest.approx(float(rows.max()), rel=0.02)
    assert model.is_backbone or found["predicted"] == rows.argmax()
