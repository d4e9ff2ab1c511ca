"""Torch data sets, loaders, tensors and arrays, wherever a set is taken."""

import numpy as np
import pytest
import torch
from helpers import small_run
from PIL import Image
from torch.utils import data
from torchvision import datasets, transforms

import interact_ood
from interact_ood import InputError, evaluate

PIXELS, LABELS = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), dtype=np.uint8), torch.arange(12) % 3


class Pictures(data.Dataset):
    def __init__(self, transform=lambda picture: picture, item=lambda *pair: pair, count=12):
        self.transform, self.item, self.count, self.reads = transform, item, count, 0

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.reads += 1
        return self.item(self.transform(Image.fromarray(PIXELS[index % 12])), LABELS[index % 12])


class Stream(data.IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return (self.dataset[index] for index in range(len(self.dataset)))


def normalising(model, *first):
    steps = model.preprocessing
    return transforms.Compose([*first, transforms.ToTensor(), transforms.Normalize(steps.mean, steps.std)])


FORMS = {
    "pictures": lambda floats: Pictures(),
    "floats": lambda floats: floats,
    "dictionaries": lambda floats: Pictures(floats.transform, lambda x, y: {"pixel_values": x, "label": y}),
    "shuffled loader": lambda floats: data.DataLoader(floats, 5, shuffle=True),
    "stream": lambda floats: Stream(floats),
    "loader of a stream": lambda floats: data.DataLoader(Stream(floats), 5),
    "tensors": lambda floats: data.TensorDataset(torch.stack([floats[index][0] for index in range(12)]), LABELS),
    "array": lambda floats: (PIXELS, LABELS.numpy()),
    "bytes with channels first": lambda floats: (torch.from_numpy(PIXELS).permute(0, 3, 1, 2), LABELS),
}


def scores(model, inside, outside=PIXELS[:4] // 2, **options):
    return evaluate(model, inside, outside, score="energy", progress=False, **options)["scores"].to_pandas()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_set_gives_the_numbers_of_its_file(form, model, images):
    given, columns = FORMS[form](Pictures(normalising(model))), ["index", "label", "predicted", "energy"]
    found, expected = (scores(model, one)[columns].astype(float) for one in (given, images))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    players = interact_ood.Grid(4, patches=[(0, 0), (1, 1), (1, 2)])
    runs = [small_run(model, one, f"{place}.h5", players, limit=3) for place, one in enumerate((given, images))]
    np.testing.assert_allclose(*(run.column("values") for run in runs), atol=1e-3)
    assert np.abs(runs[0][0].image.astype(int) - runs[1][0].image).max() <= 1
    assert small_run(model, given, "0.h5", players, limit=3).computed == 0


def test_floats_of_any_shape_reach_a_bare_module_as_they_are():
    net, batch = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(5 * 6 * 8, 3)), 50 * torch.randn(9, 5, 6, 8)
    expected = net(batch).logsumexp(dim=1).detach()
    np.testing.assert_allclose(scores(net, batch[:6], batch[6:])["energy"], expected, rtol=1e-4, atol=1e-4)


def test_images_keep_the_names_and_places_that_they_have_in_the_users_set(model, tmp_path):
    for index in range(6):
        (folder := tmp_path / "pets" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[index]).save(folder / f"{index}.png")
    loader = data.DataLoader(
        Pictures(), sampler=data.SubsetRandomSampler([9, 2]), collate_fn=lambda x: [*zip(*x, strict=True)]
    )
    assert scores(model, loader)["name"][:2].tolist() == ["#2", "#9"]
    found = scores(model, PIXELS, data.Subset(datasets.ImageFolder(tmp_path / "pets"), [4, 1]))[12:]
    assert found[["set", "name"]].to_numpy().tolist() == [["pets", "b/3.png"], ["pets", "a/2.png"]]


def test_a_large_set_is_read_only_where_it_is_needed(model):
    large = Pictures(count=100_000)
    large.targets = (torch.arange(100_000) % 12 % 3).tolist()
    assert len(scores(model, large, limit=9)) == 9 + 4 and large.reads < 200


@pytest.mark.parametrize("wrap", [lambda dataset: dataset, data.DataLoader, Stream])
def test_random_augmentation_is_refused_where_results_are_kept(wrap, model):
    random = wrap(Pictures(normalising(model, transforms.RandomHorizontalFlip())))
    for use in (
        lambda: small_run(model, random),
        lambda: evaluate(model, PIXELS, PIXELS // 2, score="knn", training_images=random),
        lambda: interact_ood.why(model, random),
    ):
        with pytest.raises(InputError, match="other pixels each time"):
            use()
    with pytest.warns(UserWarning, match="will not repeat"):
        scores(model, random)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("set.npz", "load_dataset"),
        ((PIXELS, LABELS[:5]), "12 images, but 5 labels"),
        (PIXELS.astype(np.float32), "floats of shape \\(C, H, W\\)"),
        (PIXELS.astype(np.int64), "bytes"),
        (PIXELS[:0], "no images"),
        (torch.zeros(3, 32, 32), "has the shape \\(N, C, H, W\\)"),
        (Pictures(item=lambda x, y: {"photo": x}), "the keys"),
    ],
)
def test_what_is_no_set_is_named(given, message, model):
    with pytest.raises(InputError, match=message):
        scores(model, given)


def test_training_on_a_torch_set_of_pictures_is_training_on_its_file(images):
    options = {"epochs": 1, "progress": False}
    sets = {"file": images, "torch": Pictures()}
    for out, one in sets.items():
        interact_ood.train("ce", "resnet8", one, out, **options)
    first, second = (interact_ood.load_model(checkpoint=out) for out in sets)
    torch.testing.assert_close(first.state_dict(), second.state_dict())


def test_a_model_trained_on_floats_takes_the_pictures_behind_them(model):
    floats = Pictures(normalising(model))
    interact_ood.train("ce", "resnet8", data.DataLoader(floats, 4), "out", epochs=1, progress=False)
    trained = interact_ood.load_model(checkpoint="out")
    np.testing.assert_allclose(scores(trained, floats)["energy"], scores(trained, Pictures())["energy"], atol=1e-4)
