"""A set from Python has exactly the images and labels that iterating over it gives, or it is refused."""

from collections import Counter
from itertools import count

import datasets as hugging_face
import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils import data
from torchvision.datasets import ImageFolder

from interact_ood import InputError, evaluate, load_dataset, load_model
from interact_ood.datasets.from_python import as_image_set
from interact_ood.datasets.image_set import image_key

CLASSES = 40


class Leaf(data.Dataset):
    """Laid out like torchvision's sets. `hidden` renumbers labels where no attribute shows it."""

    def __init__(self, rng, size, transform=None, target_transform=None, hidden=None, listed=True):
        self.images = torch.from_numpy(rng.normal(size=(size, 1, 5, 5))).float()
        self._labels = rng.integers(CLASSES, size=size).tolist()
        self.transform = transform
        self.target_transform = target_transform
        self._hidden = hidden or {}
        self.reads = 0
        if listed:
            self.targets = self._labels

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        self.reads += 1
        image = self.images[index]
        label = self._hidden.get(int(index), self._labels[index])
        if self.transform:
            image = self.transform(image)
        if self.target_transform:
            label = self.target_transform(label)
        return image, label


class Wrapper(data.Dataset):
    def __init__(self, inner, change=lambda image, label: (image, label), backwards=False):
        self.inner = inner
        self.change = change
        self.backwards = backwards

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.change(*self.inner[len(self) - 1 - index if self.backwards else index])


def swap_two_classes(label):
    return {3: 4, 4: 3}.get(label, label)


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_dataset(rng, depth):
    kind = pick(rng, "subset", "concat", "wrapper", "leaf") if depth else pick(rng, "leaf", "leaf", "tensors")
    if kind in ("leaf", "tensors"):
        size = int(rng.integers(1, 150))
        leaf = Leaf(
            rng,
            size,
            transform=pick(rng, None, torch.neg),
            target_transform=pick(rng, None, swap_two_classes, lambda label: label // 2),
            hidden=pick(rng, None, {int(rng.integers(size)): 7}),
            listed=pick(rng, True, True, False),
        )
        return leaf if kind == "leaf" else data.TensorDataset(leaf.images, torch.tensor(leaf._labels))
    inner = random_dataset(rng, depth - 1)
    if kind == "concat":
        other = random_dataset(rng, depth - 1)
        return Wrapper(inner + other, lambda image, label: (image, int(label))) if rng.random() < 0.3 else inner + other
    if kind == "subset":
        indices = rng.integers(len(inner), size=rng.integers(1, len(inner) + 1))
        return data.Subset(inner, pick(rng, indices.tolist(), indices, torch.from_numpy(indices)))
    change = pick(rng, lambda image, label: (2 * image, label), lambda image, label: (image, swap_two_classes(label)))
    return Wrapper(inner, change, backwards=rng.random() < 0.3)


def stacked(items):
    return torch.stack([image for image, _ in items]), torch.tensor([int(label) for _, label in items])


def centred_within_batch(items):
    images, labels = stacked(items)
    return images - images.mean(), labels


def without_class_seven(items):
    kept = [item for item in items if item[1] != 7]
    return stacked(kept) if kept else None


COLLATE_FUNCTIONS = (
    stacked,
    centred_within_batch,
    without_class_seven,
    lambda items: stacked(items[::-1]),
    lambda items: stacked(items * 2),
    lambda items: stacked([(image + 1, (label + 1) % CLASSES) for image, label in items]),
)


def random_loader(rng, dataset):
    size = len(dataset)
    some = rng.permutation(size)[: rng.integers(1, size + 1)].tolist()
    weights = np.isin(np.arange(size), some).astype(float)
    sampler = pick(
        rng,
        None,
        data.RandomSampler(dataset),
        data.RandomSampler(dataset, num_samples=len(some)),
        data.SequentialSampler(range(len(some))),
        data.SubsetRandomSampler(some),
        data.WeightedRandomSampler(weights, len(some), replacement=rng.random() < 0.5),
        data.DistributedSampler(dataset, num_replicas=3, rank=1),
        some + some[:2],
    )
    options = {"batch_size": int(rng.integers(1, 9)), "sampler": sampler, "drop_last": rng.random() < 0.2}
    if rng.random() < 0.15:
        options = {"batch_sampler": [some[start : start + 3] for start in range(0, len(some), 3)]}
    # Tensors and whole numbers cannot be stacked together, so the default gets one kind.
    if rng.random() < 0.5:
        return data.DataLoader(Wrapper(dataset, lambda image, label: (image, int(label))), **options)
    return data.DataLoader(dataset, collate_fn=pick(rng, *COLLATE_FUNCTIONS), **options)


def iterated(nest):
    if isinstance(nest, data.DataLoader):
        items = [item for batch in nest if batch is not None for item in zip(*batch, strict=True)]
    else:
        items = [nest[index] for index in range(len(nest))]
    return [(image_key(image.numpy()), int(label)) for image, label in items]


def seen_by_us(nest, labels_first):
    images = as_image_set(nest, "nest", kept=True)
    labels = np.asarray(images.labels) if labels_first else None
    keys = [image_key(images[index]) for index in range(len(images))]
    return list(zip(keys, (np.asarray(images.labels) if labels is None else labels).tolist(), strict=True))


def test_random_nests_give_what_iterating_gives_or_are_refused():
    outcomes = Counter()
    for seed in range(400):
        rng = np.random.default_rng(seed)
        nest = random_dataset(rng, int(rng.integers(4)))
        nest = random_loader(rng, nest) if rng.random() < 0.7 else nest
        epochs = [iterated(nest) for _ in range(3)]
        try:
            ours = seen_by_us(nest, labels_first=seed % 2)
        except InputError:
            outcomes["refused"] += 1
            # Only a loader that has no fixed images, or that drops some of a batch, gives reason to.
            varies = any(sorted(iterated(nest)) != sorted(epochs[0]) for _ in range(20))
            assert varies or not epochs[0] or nest.collate_fn is without_class_seven, seed
            continue
        outcomes["read"] += 1
        assert all(sorted(ours) == sorted(epoch) for epoch in epochs), seed
        if len(ours) > 8 and epochs[0] == epochs[1] == epochs[2]:
            assert ours == epochs[0], seed
    assert outcomes["read"] > 280 and outcomes["refused"] > 30


def test_an_endless_sampler_is_refused():
    class Endless(data.Sampler):
        def __iter__(self):
            return (index % 5 for index in count())

    with pytest.raises(InputError, match="does not end"):
        as_image_set(data.DataLoader(Leaf(np.random.default_rng(0), 5), sampler=Endless()), "set")


def test_each_process_of_torchrun_must_have_the_whole_set(monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "RANK": "0", "MASTER_ADDR": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    leaf = Leaf(np.random.default_rng(0), 8)
    with pytest.raises(InputError, match="each process other images"):
        as_image_set(data.DataLoader(leaf, sampler=data.DistributedSampler(leaf, 2, 0)), "set")


def test_labels_cost_no_second_pass_and_a_hidden_one_counts():
    leaf = Leaf(np.random.default_rng(0), 1000, hidden={501: CLASSES})
    network = nn.Sequential(nn.Flatten(), nn.Linear(25, CLASSES + 1))
    table = evaluate(network, leaf, score="energy", progress=False)["scores"]
    assert leaf.reads < 1200
    assert table["label"] == [leaf[index][1] for index in range(1000)]


COLOURS = {"red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220)}


def colour_model(classes=tuple(COLOURS)):
    """Always right: its outputs are red, green and blue."""
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
    network[2].weight.data = 5 * torch.eye(3)
    network[2].bias.data.fill_(-2)
    return load_model(network, input_size=8, mean=(0, 0, 0), std=(1, 1, 1), classes=classes)


def pictures_of(names):
    return [Image.new("RGB", (8, 8), tuple(np.add(COLOURS[name], place))) for place, name in enumerate(names)]


def folder_of(root, names, **options):
    for place, (name, picture) in enumerate(zip(names, pictures_of(names), strict=True)):
        (root / name).mkdir(parents=True, exist_ok=True)
        picture.save(root / name / f"{place}.png")
    return ImageFolder(root, **options)


def hugging_face_set(_):
    names = ["blue", "red", "green"]
    features = hugging_face.Features({"image": hugging_face.Image(), "label": hugging_face.ClassLabel(names=names)})
    return hugging_face.Dataset.from_dict({"image": pictures_of(names * 3), "label": [0, 1, 2] * 3}, features)


class Dictionaries(data.Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]["image"], self.rows[index]["label"]


NAMES = list(COLOURS) * 3
NAMED_SETS = {
    "Hugging Face": hugging_face_set,
    "Hugging Face, shuffled and cut": lambda root: hugging_face_set(root).shuffle(0).select(range(7)),
    "Hugging Face, as a stream": lambda root: hugging_face_set(root).to_iterable_dataset(),
    "Hugging Face, in a wrapper": lambda root: Dictionaries(hugging_face_set(root)),
    "a subset in a wrapper": lambda root: Wrapper(data.Subset(folder_of(root, NAMES), [8, 0, 4, 5])),
    "a loader of a wrapper": lambda root: data.DataLoader(Wrapper(folder_of(root, NAMES)), 4, collate_fn=list),
    "labels made tensors": lambda root: folder_of(root, NAMES, target_transform=torch.tensor),
    "labels renumbered for the model": lambda root: folder_of(root, NAMES, target_transform=lambda label: 2 - label),
    "renumbered by a wrapper": lambda root: Wrapper(folder_of(root, NAMES), lambda image, label: (image, 2 - label)),
    "joined": lambda root: folder_of(root / "a", NAMES) + folder_of(root / "b", NAMES),
    "joined, with other classes": lambda root: (
        folder_of(root / "a", ["red", "blue"]) + folder_of(root / "b", ["green", "red"])
    ),
}


@pytest.mark.parametrize("kind", NAMED_SETS)
def test_class_names_are_matched_with_the_models_wherever_they_hold(kind, tmp_path):
    assert evaluate(colour_model(), NAMED_SETS[kind](tmp_path), progress=False).facts["accuracy"] == 1


def colour_file(labels):
    names = [list(COLOURS)[label - 1] for label in labels]
    pixels = np.stack([np.array(Image.new("RGB", (8, 8), COLOURS[name])) for name in names])
    np.savez("set.npz", images=pixels, labels=labels)
    return load_dataset("set.npz")


@pytest.mark.parametrize("labels", [[1, 2, 3] * 5, [1, 2] * 8])
def test_labels_that_count_from_one_are_named_as_the_cause(labels):
    with pytest.raises(InputError, match=r"count from 1.*classes='1-3'"):
        evaluate(colour_model(None), colour_file(labels), progress=False)
    assert evaluate(colour_model("1-3"), colour_file(labels), progress=False).facts["accuracy"] == 1
