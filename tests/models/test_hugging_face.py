import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

import interact_ood
from interact_ood import InputError, evaluate, explain, load_model

BLOCKS = np.random.default_rng(0).integers(0, 256, (24, 6, 7, 3), dtype=np.uint8)
PICTURES = [Image.fromarray(block).resize((70, 50), Image.Resampling.BICUBIC) for block in BLOCKS]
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
    return model, transformers.AutoImageProcessor.from_pretrained(kind)


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_a_folder_gives_its_own_logits_with_its_own_processor_and_labels(kind):
    theirs, processor = saved(kind)
    expected = theirs(**processor(PICTURES[0], return_tensors="pt")).logits[0].detach()
    for name in (kind, f"hf:{kind}"):
        model = load_model(name)
        assert list(model.classes) == ["cat", "<b>$dog", "owl"]
        logits = explain(model, PICTURES[0], players=2).logits[-1]
        np.testing.assert_allclose(logits, expected, atol=1e-4 * float(expected.abs().max()))
    assert evaluate(model, PICTURES[:4], PICTURES[4:8], score="react", training_images=PICTURES[8:])["metrics"].rows


def test_a_backbone_works_with_the_scores_of_features_and_refuses_the_others():
    theirs, processor = saved("dino")
    model = load_model("dino")
    options = {"training_images": PICTURES[8:], "k": 2}
    batch = processor(PICTURES, return_tensors="pt")["pixel_values"]
    unit = torch.nn.functional.normalize(theirs(batch).pooler_output.detach())
    expected = -(torch.cdist(unit[:8], unit[8:]).sort().values[:, 1] ** 2).numpy()
    report = evaluate(model, PICTURES[:4], PICTURES[4:8], **options)
    np.testing.assert_allclose(report["scores"].to_pandas()["own: knn"], expected, rtol=1e-2)
    assert "no classifier" in report.findings[0]
    whole = explain(model, PICTURES[0], players=2, reward="knn", **options).values[-1]
    assert whole == pytest.approx(expected[0], rel=1e-2)
    with pytest.warns(UserWarning):
        report = interact_ood.why(model, PICTURES[:4], image=PICTURES[5], budget=64, **options)
    assert report.facts["cases"][0]["score"] == pytest.approx(expected[5], rel=1e-2)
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


@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "microsoft/resnet-50", "facebook/dinov2-small"])
def test_published_models_work_by_name(name, hub):
    model = load_model(f"hf:{name}")
    picture = interact_ood.load_images()[0]
    batch = transformers.AutoImageProcessor.from_pretrained(name)(Image.fromarray(picture), return_tensors="pt")
    kind = transformers.AutoModel if model.is_backbone else transformers.AutoModelForImageClassification
    with torch.no_grad():
        output = kind.from_pretrained(name)(**batch)
    rows = output.pooler_output if model.is_backbone else output.logits
    largest = interact_ood.Score(lambda rows: rows.amax(dim=1), "features" if model.is_backbone else "logits")
    row = evaluate(model, [Image.fromarray(picture)], score=largest)["scores"].rows[0]
    assert row[largest.name] == pytest.approx(float(rows.max()), rel=1e-4)
    assert model.is_backbone or row["predicted"] == rows.argmax()


def saved_as(model, processor=None, **options):
    model.eval().save_pretrained("saved")
    (processor or transformers.ViTImageProcessor(size={"height": 32, "width": 32})).save_pretrained("saved")
    return load_model("saved", **options)


def vit(**settings):
    config = transformers.ViTConfig(**TINY | {"intermediate_size": 8, "initializer_range": 0.3} | settings)
    return transformers.ViTForImageClassification(config)


SQUARE = {"height": 32, "width": 32}
PROCESSORS = {
    "not square": lambda: ({"image_size": [16, 40]}, transformers.ViTImageProcessor(size={"height": 16, "width": 40})),
    "one channel": lambda: (
        {"num_channels": 1},
        transformers.ViTImageProcessor(size=SQUARE, image_mean=[0.3], image_std=[0.2]),
    ),
    "blue first": lambda: ({}, transformers.MobileViTImageProcessor(size={"shortest_edge": 36}, crop_size=SQUARE)),
    "normalised twice": lambda: ({}, transformers.EfficientNetImageProcessor(size=SQUARE, include_top=True)),
    "a margin of its own": lambda: ({}, transformers.LevitImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)),
    "grey levels": lambda: ({}, transformers.ViTImageProcessor(size=SQUARE, do_rescale=False, do_normalize=False)),
}


@pytest.mark.parametrize("kind", PROCESSORS)
def test_any_processor_gives_the_models_own_logits(kind):
    settings, processor = PROCESSORS[kind]()
    network = vit(**settings)
    model = saved_as(network, processor)
    pictures = [picture.convert("L" if kind == "one channel" else "RGB") for picture in PICTURES[:4]]
    floats = transformers.AutoImageProcessor.from_pretrained("saved")(pictures, return_tensors="pt")["pixel_values"]
    expected = network(floats).logits.detach()
    for images in (PICTURES[:4], floats):
        scores = evaluate(model, images, score="max-logit", progress=False)["scores"]["max-logit"]
        np.testing.assert_allclose(scores, expected.amax(1), atol=1e-4)
    run = interact_ood.attribute(model, PICTURES[:1], players=interact_ood.Grid(2, count=4), progress=False)
    np.testing.assert_allclose(run[0].logits[-1], expected[0], atol=1e-4)


def test_a_label_map_moves_with_its_picture():
    model = saved_as(vit(image_size=[16, 40]), transformers.ViTImageProcessor(size={"height": 16, "width": 40}))
    regions = np.zeros((32, 80), int)
    regions[:, 20:] = 1
    players = interact_ood.LabelMap(regions)
    run = interact_ood.attribute(model, [PICTURES[0].resize((80, 32))], players=players, progress=False)
    np.testing.assert_array_equal(run[0].players, regions[::2, ::2])


def test_a_processor_that_keeps_the_aspect_ratio_needs_an_input_size():
    processor = transformers.BitImageProcessor(size={"shortest_edge": 32}, do_center_crop=False)
    with pytest.raises(InputError, match="input_size=32"):
        evaluate(saved_as(vit(), processor), PICTURES, progress=False)
    assert evaluate(load_model("saved", input_size=32), PICTURES, progress=False).facts["n_images"] == 24


def test_a_fine_tuned_model_keeps_its_processor():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    processor = transformers.LevitImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)
    start = saved_as(transformers.ResNetForImageClassification(config), processor)
    labelled = [(picture, place % 2) for place, picture in enumerate(PICTURES)]
    interact_ood.train("ce", start, labelled, "out", epochs=1, progress=False)
    pixels = np.array(PICTURES[0])
    np.testing.assert_array_equal(
        load_model(checkpoint="out").preprocessing.fit(pixels), start.preprocessing.fit(pixels)
    )


def test_a_backbone_without_a_pooler_gives_the_mean_of_its_maps():
    sizes = {"hidden_sizes": [8, 16], "patch_sizes": [3, 3], "strides": [2, 2], "padding": [1, 1]}
    network = transformers.PoolFormerModel(transformers.PoolFormerConfig(num_encoder_blocks=2, depths=[1, 1], **sizes))
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(saved_as(network).features(images), network(images).last_hidden_state.mean((2, 3)))


def test_a_backbone_without_a_class_token_gives_the_mean_of_its_patches():
    network = transformers.IJepaModel(transformers.IJepaConfig(intermediate_size=8, **TINY))
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(saved_as(network).features(images), network(images).last_hidden_state.mean(1))


def test_a_masked_autoencoder_sees_the_whole_image():
    network = transformers.ViTMAEModel(transformers.ViTMAEConfig(intermediate_size=8, initializer_range=0.3, **TINY))
    model = saved_as(network)
    images = torch.randn(2, 3, 32, 32)
    network.config.mask_ratio = 0.0
    torch.testing.assert_close(model.features(images), network(images).last_hidden_state[:, 0])
    assert torch.equal(model.features(images), model.features(images))


def test_a_model_that_is_random_in_any_other_way_is_refused(monkeypatch):
    forward = transformers.ViTForImageClassification.forward
    monkeypatch.setattr(
        transformers.ViTForImageClassification,
        "forward",
        lambda self, pixel_values: forward(self, pixel_values + torch.randn_like(pixel_values)),
    )
    with pytest.raises(InputError, match="other outputs each time"):
        saved_as(vit())


def test_a_multi_label_head_is_read_by_its_sigmoids():
    network = vit(num_labels=4, problem_type="multi_label_classification")
    model = saved_as(network)
    floats = transformers.AutoImageProcessor.from_pretrained("saved")(PICTURES, return_tensors="pt")["pixel_values"]
    logits = network(floats).logits.detach()
    scores = evaluate(model, PICTURES, score="msp", progress=False)["scores"]["msp"]
    np.testing.assert_allclose(scores, logits.sigmoid().amax(1).logit(), atol=1e-3)

    options = {"players": 5, "target": 2, "progress": False}
    runs = [interact_ood.attribute(model, PICTURES[at::3], f"{at}.h5", **options) for at in range(3)]
    assert runs[0][0].values[-1] == pytest.approx(logits[0, 2].item(), abs=1e-4)
    reports = [interact_ood.compare_ood(runs[0], far=runs[1], score=score) for score in ("msp", "max-logit")]
    by_msp, by_logit = (report["orders"]["score_auroc"] for report in reports)
    assert by_msp == by_logit and None not in by_msp
    comparison = interact_ood.compare({"a": runs[0], "b": runs[0]})
    assert "common scale" not in str(comparison) and "multi-label" in str(comparison)


def test_a_model_that_is_given_as_a_module_uses_its_own_processor():
    processor = transformers.LevitImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE, image_mean=[0.2] * 3)
    saved_as(vit(), processor)
    network = transformers.AutoModelForImageClassification.from_pretrained("saved")
    floats = transformers.AutoImageProcessor.from_pretrained("saved")(PICTURES, return_tensors="pt")["pixel_values"]
    model = load_model(network)
    scores = evaluate(model, PICTURES, score="max-logit", progress=False)["scores"]["max-logit"]
    np.testing.assert_allclose(scores, network(floats).logits.detach().amax(1), atol=1e-4)
    assert model.assumptions == {}
    assert load_model(network, mean=[0.4] * 3, std=[0.3] * 3).preprocessing.mean == (0.4, 0.4, 0.4)


def test_the_statistics_of_a_module_without_a_processor_are_an_assumption():
    vit().save_pretrained("alone")
    for network in (vit(), transformers.AutoModelForImageClassification.from_pretrained("alone")):
        assert "statistics" in load_model(network).assumptions


def test_a_multi_label_model_that_is_given_as_a_module_is_read_by_its_sigmoids():
    network = vit(num_labels=4, problem_type="multi_label_classification").eval()
    floats = torch.randn(6, 3, 32, 32)
    probabilities = network(floats).logits.detach().sigmoid()
    for model in (network, load_model(network, input_size=32)):
        scores = evaluate(model, floats, score="msp", progress=False)["scores"]["msp"]
        np.testing.assert_allclose(scores, probabilities.amax(1).logit(), atol=1e-3)
        result = explain(model, floats[0], players=2, reward="probability", target=2)
        assert result.values[-1] == pytest.approx(probabilities[0, 2].item(), abs=1e-5)


@pytest.mark.parametrize("n_classes", [0, 5])
def test_a_folder_of_timm_classifies_if_it_has_a_head(n_classes):
    network = timm.create_model("resnet10t", num_classes=n_classes).eval()
    timm.models._hub.save_for_hf(network, "from_timm", safe_serialization=True)
    model = load_model("hf:from_timm", device="cpu")
    images = torch.randn(2, 3, 64, 64)
    assert model.is_backbone == (n_classes == 0)
    torch.testing.assert_close(model(images) if n_classes else model.features(images), network(images))


def test_a_repository_of_timm_gives_timms_logits(hub):
    model = load_model("hf:timm/resnet18.a1_in1k", device="cpu")
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    picture = Image.fromarray(interact_ood.load_images()[0])
    expected = network(transform(picture)[None]).detach()
    scores = evaluate(model, [picture], score="max-logit", progress=False)["scores"]
    assert scores["max-logit"] == pytest.approx([expected.max().item()], abs=1e-3)
    assert model.classes[0].startswith("tench")
