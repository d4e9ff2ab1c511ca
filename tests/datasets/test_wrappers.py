"""Sets that read, store or renumber their items in ways of their own."""

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import transforms

from interact_ood import InputError
from interact_ood.datasets.class_rule import model_labels
from interact_ood.datasets.from_python import as_image_set

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), dtype="u1")
LABELS = [0, 1, 2, 0, 1, 2]
MODELS_ORDER = ["dog", "owl", "cat"]


class Pets(data.Dataset):
    def __init__(self, target_transform=None):
        self.classes = ["cat", "dog", "owl"]
        self.targets = LABELS
        self.target_transform = target_transform

    def __len__(self):
        return len(PIXELS)

    def __getitem__(self, index):
        label = LABELS[index]
        return PIXELS[index], self.target_transform(label) if self.target_transform else label


class FirstFour(data.Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.inner[index]


def labels_for_model(dataset, classes=MODELS_ORDER):
    return model_labels(as_image_set(dataset, "pets"), classes, 3, False, "").tolist()


def test_names_hold_only_while_a_target_transform_keeps_the_labels():
    assert labels_for_model(Pets(torch.tensor)) == [2, 0, 1, 2, 0, 1]
    assert labels_for_model(Pets([2, 0, 1].__getitem__)) == [2, 0, 1, 2, 0, 1]


def test_a_wrapper_that_may_have_renumbered_is_refused_only_if_that_matters():
    wrapper = FirstFour(Pets())
    assert labels_for_model(wrapper, Pets().classes) == [0, 1, 2, 0]
    with pytest.raises(InputError, match="attribute `classes`"):
        labels_for_model(wrapper)
    wrapper.classes = Pets().classes
    assert labels_for_model(wrapper) == [2, 0, 1, 2]


def test_the_only_class_column_of_a_hugging_face_set_is_its_label():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"image": datasets.Image(), "species": datasets.ClassLabel(names=Pets().classes)})
    pictures = [transforms.functional.to_pil_image(pixels) for pixels in PIXELS]
    dataset = datasets.Dataset.from_dict({"image": pictures, "species": LABELS}, features)
    assert labels_for_model(dataset) == [2, 0, 1, 2, 0, 1]


class InvertedInBatches(Pets):
    def __getitems__(self, indices):
        return [(255 - PIXELS[index], LABELS[index]) for index in indices]


def test_a_loader_reads_a_set_by_its_method_for_batches():
    images = as_image_set(data.DataLoader(InvertedInBatches(), 4), "pets")
    np.testing.assert_array_equal([images[index] for index in range(6)], 255 - PIXELS)


class OpenedInWorker(Pets):
    pixels = np.zeros_like(PIXELS)

    def __getitem__(self, index):
        return self.pixels[index], LABELS[index]


def open_pixels(_):
    data.get_worker_info().dataset.pixels = PIXELS


def test_a_set_that_is_opened_in_its_workers_is_read_there():
    images = as_image_set(data.DataLoader(OpenedInWorker(), 4, num_workers=1, worker_init_fn=open_pixels), "pets")
    np.testing.assert_array_equal([images[index] for index in range(6)], PIXELS)


class NormalisedInPlace(Pets):
    def __init__(self):
        super().__init__()
        self.floats = torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255

    def __getitem__(self, index):
        return transforms.Normalize([0.5], [0.25], inplace=True)(self.floats[index]), LABELS[index]


def test_a_set_that_spoils_its_images_by_reading_them_is_refused():
    with pytest.raises(InputError, match="changes its stored images"):
        as_image_set(NormalisedInPlace(), "pets")
