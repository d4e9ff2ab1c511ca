"""Threads that read ahead change no input, no order and no message, and are gone afterwards."""

import hashlib
import threading
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from interact_ood import InputError, load_dataset, load_model
from interact_ood.datasets.ahead import in_batches, read_ahead, threads_for
from interact_ood.datasets.from_python import as_image_set
from interact_ood.datasets.image_set import ThreadSafeRead
from interact_ood.datasets.members import SetDigest
from interact_ood.detection.inference import each_batch, fitted_pixels, input_batches
from interact_ood.models.preprocessing import IMAGENET, Preprocessing
from interact_ood.support.errors import using_spelling

COUNT = 50
SIZE = 72
MEAN, STD = IMAGENET


def readers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("interact-ood reader")]


@pytest.fixture(autouse=True)
def three_threads(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    yield
    assert not readers()


@pytest.fixture(autouse=True)
def batches_of_16(monkeypatch):
    monkeypatch.setattr("interact_ood.detection.rows._BATCH_PIXELS_ON_CPU", 1)


@pytest.fixture
def files():
    """Pictures of several sizes, modes and formats, in all of EXIF's orientations."""
    random = np.random.default_rng(0)
    Path("set/a").mkdir(parents=True)
    paths = []
    for number in range(COUNT):
        mode, suffix = [("RGB", "jpg"), ("L", "jpg"), ("P", "png"), ("RGB", "webp"), ("CMYK", "jpg")][number % 5]
        picture = Image.fromarray(random.integers(0, 256, (*random.integers(70, 100, 2), 3), np.uint8)).convert(mode)
        exif = Image.Exif()
        exif[0x0112] = 1 + number % 8
        paths.append(Path(f"set/a/{number:02}.{suffix}"))
        picture.save(paths[-1], exif=exif)
    return paths


@pytest.fixture
def model():
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    return load_model(network, input_size=SIZE, mean=MEAN, std=STD, assume={"resize": 80}, device="cpu")


def all_inputs(model, images, **options):
    batches, indices = zip(*input_batches(model, images, range(len(images)), for_tables=True, **options), strict=True)
    return torch.cat(batches), np.concatenate(indices).tolist()


def plain_pixels(path):
    with Image.open(path) as picture:
        upright = ImageOps.exif_transpose(picture).convert("RGB")
    return np.array(transforms.CenterCrop(SIZE)(transforms.Resize(80)(upright)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16])
def test_inputs_are_those_of_a_plain_loop_in_float64(dtype, model, files):
    images = load_dataset("set")
    assert threads_for(images) == threads_for(images.subset([3, 4])) == 3
    pixels = np.stack([plain_pixels(path) for path in files])
    expected = torch.from_numpy((pixels / 255 - MEAN) / STD).permute(0, 3, 1, 2).to(dtype)
    inputs, indices = all_inputs(model.to(dtype), images)
    assert indices == list(range(COUNT))
    assert torch.equal(inputs, expected)
    np.testing.assert_array_equal(fitted_pixels(images, indices[::-1], model.preprocessing)[0], pixels[::-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("changes", [{}, {"bgr": True}, {"mean": (0.4,), "std": (0.3,)}], ids=["rgb", "bgr", "grey"])
def test_looking_bytes_up_changes_no_bit_and_no_stride(changes, dtype):
    steps = replace(Preprocessing(20, 20, MEAN, STD), **changes)
    pixels = np.random.default_rng(0).integers(0, 256, (9, 20, 21, 3), np.uint8)
    expected = steps.normalise(pixels).astype(dtype)
    found = steps.inputs(pixels, dtype)
    np.testing.assert_array_equal(found, expected, strict=True)
    assert found.strides == expected.strides


def test_fewer_threads_read_where_memory_is_short(files, monkeypatch):
    images = load_dataset("set")
    for room, n_threads in ((1000, 3), (200, 2), (10, 0)):
        monkeypatch.setattr("interact_ood.datasets.ahead.available_memory", lambda room=room: room * images.side() ** 2)
        assert threads_for(images) == n_threads


def test_a_sets_digest_is_of_its_files_in_order(files):
    content = b"".join(path.read_bytes() + f" {index} ".encode() for index, path in enumerate(files))
    assert SetDigest(load_dataset("set")).unlabelled == hashlib.sha256(content).hexdigest()


def test_unreadable_images_are_named_in_order(model, files):
    bad = [3, *range(16, 32), 49]  # one whole batch among them
    for index in bad:
        files[index].write_bytes(b"no picture")
    images = load_dataset("set")
    with pytest.warns(UserWarning, match="left out") as warned:
        _, indices = all_inputs(model, images)
    assert indices == [index for index in range(COUNT) if index not in bad]
    assert all(files[index].name in str(warning.message) for index, warning in zip(bad, warned, strict=True))
    unreadable = {}
    all_inputs(model, images, unreadable=unreadable)
    assert list(unreadable) == bad


def test_an_error_of_the_set_is_worded_for_the_caller(model, files):
    Image.fromarray(np.full((80, 80), 1000, np.uint16)).save(files[37])
    images = load_dataset("set")
    with using_spelling(lambda name, value: f"--{name}"), pytest.raises(InputError, match="--bits"):
        all_inputs(model, images)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("where", ["model", "image"])
def test_an_interruption_leaves_no_thread(where, error, model, files):
    images = load_dataset("set")

    def decode(index):
        if where == "image" and index == 20:
            raise error
        return images[index]

    def read(batch):
        assert readers()
        if where == "model":
            raise error
        return {}

    with pytest.raises(error) as kept:  # whose traceback keeps the frames alive
        each_batch(model, replace(images, read=ThreadSafeRead(decode)), range(COUNT), read, progress=False)
    assert kept.tb and not readers()


def test_threads_run_together_but_only_so_far_ahead_and_stop_within_a_batch():
    started = []
    all_three = threading.Barrier(3, timeout=60)

    def work(indices):
        for index in indices:
            started.append(index)
            if index in (0, 10_000, 20_000):
                all_three.wait()
            if index >= 10_000:
                time.sleep(0.01)
        return torch.get_num_threads()

    drawn = []
    batches = (drawn.append(batch) or batch for batch in in_batches(range(10**7), 10_000))
    results = read_ahead(work, batches, 3)
    assert next(results) == 1
    results.close()
    assert len(drawn) == 7
    assert len(started) < 20_000
    assert torch.get_num_threads() == 3


def steady(*more):
    steps = [transforms.Resize(80), transforms.CenterCrop(SIZE), *more, transforms.ToTensor()]
    return transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])


@pytest.mark.parametrize("wrap", [lambda own: own, lambda own: DataLoader(Subset(ConcatDataset([own]), range(40)), 7)])
def test_torchvisions_own_sets_are_read_in_threads(wrap, model, files):
    second_version = v2.Compose([v2.ToImage(), v2.Resize((SIZE, SIZE)), v2.ToDtype(torch.float32, scale=True)])
    for transform in (steady(), second_version):
        dataset = ImageFolder("set", transform)
        images = as_image_set(wrap(dataset), "set")
        assert threads_for(images) == 3
        inputs, indices = all_inputs(model, images)
        assert torch.equal(inputs, torch.stack([dataset[index][0] for index in indices]))


@pytest.mark.parametrize("own", ["class", "transform", "loader", "target", "read"])
def test_the_users_code_runs_on_their_thread_and_in_order(own, model, files):
    calls = []

    def watched(value):
        calls.append(threading.get_ident())
        return value

    class Derived(ImageFolder):
        def __getitem__(self, index):
            return watched(super().__getitem__(index))

    folder = load_dataset("set")
    given = {
        "class": Derived("set", steady()),
        "transform": ImageFolder("set", steady(watched)),
        "loader": ImageFolder("set", steady(), loader=lambda path: Image.fromarray(watched(plain_pixels(path)))),
        "target": ImageFolder("set", steady(), target_transform=watched),
        "read": replace(folder, read=lambda index: watched(folder[index])),
    }[own]
    images = as_image_set(given, "set").subset(range(1, COUNT))
    calls.clear()
    all_inputs(model, images)
    assert calls == [threading.get_ident()] * (COUNT - 1)


def test_random_transforms_draw_what_a_plain_loop_draws(model, files):
    dataset = ImageFolder("set", steady(transforms.RandomHorizontalFlip()))
    with pytest.warns(UserWarning, match="random augmentation"):
        images = as_image_set(dataset, "set")
    torch.manual_seed(5)
    expected = torch.stack([image for image, _ in dataset])
    torch.manual_seed(5)
    assert torch.equal(all_inputs(model, images)[0], expected)
