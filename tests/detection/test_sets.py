"""Sets are told apart by their members, and must have been normalised alike and as the model needs."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils import data
from torchvision import transforms
from torchvision.transforms import v2

import interact_ood
from interact_ood import InputError, evaluate, load_dataset, load_images, load_model

PICTURES = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), dtype="u1")
MEAN, STD = (0.5,) * 3, (0.25,) * 3


def metrics(model, inside, outside=(), **options):
    return evaluate(model, inside, outside, progress=False, **options)["metrics"]


def test_subsets_of_one_set_are_sets_of_their_own(model, images):
    inside, first, second = (images.subset(range(start, start + 4)) for start in (0, 4, 8))
    together = metrics(model, inside, {"first": first, "second": second})
    assert together["set"] == ["first", "second"]
    assert together["auroc"] == [metrics(model, inside, part)["auroc"][0] for part in (first, second)]
    assert metrics(model, inside, first, score="knn", training_images=second, k=1).rows


def test_an_image_cannot_be_on_both_sides(model, images):
    inside, overlapping = images.subset(range(6)), images.subset(range(4, 12))
    with pytest.raises(InputError, match="shares 2 images"):
        metrics(model, inside, overlapping)
    with pytest.raises(InputError, match="training_images"):
        metrics(model, inside, images.subset([11]), score="knn", training_images=overlapping, k=1)
    for name, picture in zip(("all/good/a.png", "all/bad/b.png"), PICTURES, strict=False):
        Path(name).parent.mkdir(parents=True)
        Image.fromarray(picture).save(name)
    with pytest.raises(InputError, match="shares 1 image"):
        metrics(model, load_dataset("all/good"), load_dataset("all"))


def test_subsets_of_a_torch_set_must_not_overlap():
    whole = usual()
    with pytest.raises(InputError, match="shares 5 images"):
        metrics(linear(), data.Subset(whole, range(20)), data.DataLoader(data.Subset(whole, range(15, 40)), 4))
    assert metrics(linear(), data.Subset(whole, range(20)), data.Subset(whole, range(20, 40)))["images"] == [20]


def test_resized_floats_show_their_range_though_they_have_no_grey_levels():
    def resized(*steps):
        bicubic = transforms.Resize(8, transforms.InterpolationMode.BICUBIC)
        large = np.random.default_rng(1).integers(0, 256, (8, 3, 3, 3), dtype="u1").repeat(4, 1).repeat(4, 2)
        return Pictures(transforms.ToTensor(), bicubic, *steps, pictures=large)

    for slip in (resized(), resized(lambda image: 2 * image - 1)):
        with pytest.raises(InputError, match="normalis"):
            metrics(linear(), usual(), slip)


def test_tensors_that_differ_in_one_image_are_two_sets():
    first = torch.randn(500, 3, 8, 8)
    second = first.clone()
    second[1] += 1
    assert metrics(linear(), 2 * first, [first, second])["images"] == [500, 500]


class Pictures(data.Dataset):
    def __init__(self, *steps, pictures=PICTURES):
        self._convert = transforms.Compose(steps)
        self._pictures = pictures

    def __len__(self):
        return len(self._pictures)

    def __getitem__(self, index):
        return self._convert(Image.fromarray(self._pictures[index]))


def linear():
    network = nn.Sequential(nn.Flatten(), nn.Linear(192, 5))
    nn.init.uniform_(network[1].weight, 0, 0.05)
    return network


def usual(mean=MEAN, std=STD, **options):
    return Pictures(transforms.ToTensor(), transforms.Normalize(mean, std), **options)


def by_hand(mean=0.5, std=0.25, **options):
    return Pictures(transforms.ToTensor(), lambda image: (image - mean) / std, **options)


def as_tensor(dataset):
    return torch.stack([dataset[index] for index in range(len(dataset))])


SLIPS = {
    "another mean": lambda: usual(mean=(0.3,) * 3),
    "another deviation": lambda: usual(std=(0.5,) * 3),
    "no Normalize": lambda: Pictures(transforms.ToTensor()),
    "no Normalize, as a tensor": lambda: as_tensor(Pictures(transforms.ToTensor())),
    "grey levels": lambda: Pictures(transforms.PILToTensor(), torch.Tensor.float),
    "Normalize of grey levels": lambda: Pictures(v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize(MEAN, STD)),
    "Normalize twice": lambda: Pictures(transforms.ToTensor(), *[transforms.Normalize(MEAN, STD)] * 2),
    "divided by 255 twice": lambda: Pictures(transforms.ToTensor(), lambda x: x / 255, transforms.Normalize(MEAN, STD)),
    "another mean, by hand": lambda: by_hand(mean=0.4),
    "another deviation, by hand": lambda: by_hand(std=0.3),
    "a small part": lambda: usual() + data.Subset(usual(mean=(0.3,) * 3), [0]),
    "a part of a stream": lambda: iter(data.DataLoader(usual() + usual(mean=(0.3,) * 3), 8)),
}
SAME = {
    "by hand": by_hand,
    "as a tensor": lambda: as_tensor(usual()),
    "version 2": lambda: Pictures(v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)),
    "in grey levels": lambda: Pictures(
        transforms.PILToTensor(), torch.Tensor.float, transforms.Normalize([127.5], [63.75])
    ),
}


def models():
    return linear(), load_model(linear(), input_size=8, mean=MEAN, std=STD), load_model(linear(), input_size=8)


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("inside", [usual, by_hand])
def test_a_slip_in_one_sets_normalisation_is_refused(slip, inside):
    for model in models():
        with pytest.raises(InputError, match="normalis"):
            metrics(model, inside(), SLIPS[slip]())


@pytest.mark.parametrize("form", SAME)
def test_the_same_normalisation_in_any_form_gives_chance(form):
    for model in models():
        # The order differs, or these would be the ID set itself.
        backwards = data.Subset(SAME[form](), range(39, -1, -1))
        assert metrics(model, usual(), backwards, score="energy")["auroc"][0].value == pytest.approx(0.5, abs=0.02)


def test_images_that_were_changed_on_purpose_are_taken():
    tensor = as_tensor(usual())
    changed = {
        "faint": 0.5 * tensor,
        "bright": tensor + 1,
        "noise": torch.randn(9, 3, 8, 8),
        "blank": torch.zeros(2, 3, 8, 8),
        "posterised": by_hand(pictures=PICTURES // 8 * 8),
        "dark": by_hand(pictures=PICTURES // 4),
    }
    for model in models():
        assert metrics(model, usual(), changed)["set"] == list(changed)


def test_a_normalize_at_any_depth_gives_a_bare_module_its_grey():
    inner = transforms.Compose([transforms.ToTensor(), nn.Sequential(transforms.Normalize((0.3,) * 3, STD))])
    hidden = data.ConcatDataset([Pictures(lambda picture: inner(picture))])
    network = linear()
    told = load_model(network, input_size=8, mean=(0.3,) * 3, std=STD)
    options = {"players": interact_ood.Grid(2, patches=[(0, 0), (1, 1)]), "limit": 1, "progress": False}
    ours = interact_ood.attribute(network, hidden, "hidden.h5", **options)[0]
    expected = interact_ood.attribute(told, PICTURES, "told.h5", **options)[0]
    np.testing.assert_array_equal(ours.image, expected.image)
    np.testing.assert_allclose(ours.values, expected.values, atol=1e-4)


def test_training_asks_for_statistics_that_floats_do_not_show():
    floats = as_tensor(by_hand()), torch.arange(40) % 2
    with pytest.raises(InputError, match="`mean` and `std`"):
        interact_ood.train("ce", "resnet8", floats, "out", epochs=1, progress=False)


def crops_of_a_photo(contrast=1.0):
    photo = Image.fromarray(load_images()[0])
    crops = np.stack([photo.crop((left, left, left + 400, left + 400)).resize((32, 32)) for left in range(0, 96, 8)])
    return (128 + contrast * (crops - 128.0)).round().astype("u1")


@pytest.mark.parametrize(("mean", "std"), [(0.5, 0.5), (0.0, 1.0), (0.0, 1 / 255)])
def test_statistics_that_the_first_batch_norm_contradicts_are_refused(mean, std):
    crops = crops_of_a_photo()
    statistics = {"mean": [mean] * 3, "std": [std] * 3}
    bare = load_model("zoo:ce").network
    for model, images in ((load_model("zoo:ce", **statistics), crops), (bare, by_hand(mean, std, pictures=crops))):
        with pytest.raises(InputError, match="first BatchNorm"):
            metrics(model, images)
    unchecked = load_model("zoo:ce", assume={"check_statistics": False}, **statistics)
    assert evaluate(unchecked, crops, progress=False).facts["n_images"] == 12


@pytest.mark.parametrize(("std", "contrast"), [(0.2, 1), (0.25, 1), (0.25, 0.2)])
def test_usual_statistics_pass_even_on_foggy_images(std, contrast):
    model = load_model("zoo:ce", mean=MEAN, std=[std] * 3)
    assert evaluate(model, crops_of_a_photo(contrast), progress=False).facts["n_images"] == 12


def test_a_one_channel_network_may_flatten_with_view():
    class Digits(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = nn.Conv2d(1, 4, 3)
            self.head = nn.Linear(4 * 6 * 6, 3)

        def forward(self, images):
            return self.head(self.convolution(images).view(len(images), -1))

    network = Digits()
    grey = PICTURES[..., 0]
    floats = torch.tensor(grey[:, None] / 255).float()
    expected = network(floats).amax(1).detach()
    for images in (grey, floats):
        model = load_model(network, mean=[0], std=[1], input_size=8)
        scores = evaluate(model, images, score="max-logit", progress=False)["scores"]["max-logit"]
        np.testing.assert_allclose(scores, expected, atol=1e-5)
