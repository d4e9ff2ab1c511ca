import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.io import savemat

from interact_ood import InputError, load_dataset, load_images

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), dtype=np.uint8)
PLANES = PIXELS.transpose(0, 3, 1, 2).reshape(4, -1)
LABELS = [3, 0, 9, 3]


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        Path(path).write_bytes(content)
    else:
        Image.fromarray(content).save(path)


def assert_holds(images, labels=LABELS, pixels=PIXELS):
    np.testing.assert_array_equal([images[index] for index in range(len(images))], pixels)
    assert images.labels.tolist() == labels


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("cifar10", "cifar-10-batches-py/test_batch", pickle.dumps({b"data": PLANES, b"labels": LABELS}, 2)),
        ("CIFAR-100", "cifar-100-python/test", pickle.dumps({"data": PLANES, "fine_labels": LABELS}, 5)),
        ("cifar10", "cifar-10-batches-bin/test_batch.bin", np.c_[LABELS, PLANES].astype("u1").tobytes()),
        ("cifar100", "cifar-100-binary/test.bin", np.c_[[1] * 4, LABELS, PLANES].astype("u1").tobytes()),
    ],
    ids=["10-python", "100-python", "10-binary", "100-binary"],
)
def test_cifar_layouts(name, file, content):
    write(f"data/{file}", content)
    assert_holds(load_dataset(name, download=False))
    assert_holds(load_dataset(Path("data", file).parent))


def test_the_training_split_joins_its_batches(monkeypatch):
    for batch in range(1, 6):
        write(f"root/cifar-10-batches-bin/data_batch_{batch}.bin", np.c_[[batch], PLANES[:1]].astype("u1").tobytes())
    monkeypatch.setenv("INTERACT_OOD_DATA", "root")
    assert load_dataset("cifar10", "train", download=False).labels.tolist() == [1, 2, 3, 4, 5]


def test_a_cifar_pickle_that_would_run_code_is_refused():
    write("data/cifar-10-batches-py/test_batch", b"cos\nmkdir\n(S'ran'\ntR.")
    with pytest.raises(InputError, match=r"would run os\.mkdir"):
        load_dataset("cifar10", download=False)
    assert not Path("ran").exists()


def test_svhn_has_its_images_last_and_ten_for_zero():
    savemat("test_32x32.mat", {"X": np.moveaxis(PIXELS, 0, -1), "y": np.array([[3], [10], [9], [3]], "u1")})
    assert_holds(load_dataset("svhn", data_root=".", download=False))
    assert_holds(load_dataset("test_32x32.mat"))


@pytest.mark.parametrize(
    "array", [PIXELS, PIXELS.transpose(0, 3, 1, 2), PIXELS / np.float32(255), PIXELS * 1.0, PIXELS.astype(int)]
)
def test_arrays_in_either_order_and_scale(array):
    np.save("a.npy", array)
    np.savez("b.npz", x_test=array, y_test=LABELS, x_train=array[:1], y_train=[0])
    assert_holds(load_dataset("a", data_root="."), [-1] * 4)
    assert_holds(load_dataset("b.npz"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"images": PIXELS / 100 - 1}, "before any normalisation"),
        ({"images": PLANES}, "shape"),
        ({"images": PIXELS, "labels": [1]}, "label for each"),
        ({"images": PIXELS[:0]}, "no images"),
        ({"a": PIXELS, "b": PIXELS}, "name the pixels"),
        ({"images": np.array([{}])}, "plain numbers"),
    ],
)
def test_arrays_that_are_no_images_are_refused(content, message):
    np.savez("a.npz", **content)
    with pytest.raises(InputError, match=message):
        load_dataset("a.npz")


def test_flat_and_class_folders_skip_what_is_no_image():
    for path, image in zip(["a b/1.PNG", "a b/2.bmp", "é/deep/3.tiff", "é/4.png"], PIXELS[[0, 1, 3, 2]], strict=True):
        write(f"set/{path}", image)
    for junk in (".DS_Store", "a b/._1.png", "a b/Thumbs.db"):
        write(f"set/{junk}", b"junk")
    assert_holds(load_dataset("set"), [0, 0, 1, 1])
    assert load_dataset("set").classes == ["a b", "é"]
    assert_holds(load_dataset("set/a b"), [-1, -1], PIXELS[:2])


def test_a_folder_with_splits_gives_the_one_asked_for():
    write("set/train/2/a.png", PIXELS[0])
    write("set/val/10/a.png", PIXELS[1])
    assert_holds(load_dataset("set"), [10], PIXELS[1:2])
    assert_holds(load_dataset("set", "train"), [2], PIXELS[:1])


def test_an_openood_list_as_people_save_it():
    write("store/images_classic/set/a b.png", PIXELS[0])
    write("store/images_classic/set/c.png", PIXELS[1])
    text = "\ufeffset\\a b.png 7\r\n\r\nset/c.png\t-1 \r\n".encode()
    write("store/benchmark_imglist/set/test.txt", text)
    assert_holds(load_dataset("store/benchmark_imglist/set/test.txt"), [7, -1], PIXELS[:2])
    write("list.txt", text)
    assert_holds(load_dataset("list.txt", image_root="store/images_classic"), [7, -1], PIXELS[:2])
    with pytest.raises(InputError, match="`image_root`"):
        load_dataset("list.txt")
    write("list.txt", b"a.png 1\nb.png cat\n")
    with pytest.raises(InputError, match="Line 2"):
        load_dataset("list.txt")


def test_image_modes_come_out_as_they_look():
    grey = PIXELS[0, :, :, 0]
    write("deep.png", grey.astype(np.uint16) * 257)
    write("clear.png", np.dstack([PIXELS[0], np.zeros_like(grey)]))
    exif = Image.Exif()
    exif[0x0112] = 2
    ImageOps.mirror(Image.fromarray(PIXELS[0])).save("mirrored.png", exif=exif)
    expected = [np.dstack([grey] * 3), np.full_like(PIXELS[0], 255), PIXELS[0]]
    assert_holds(load_images(["deep.png", "clear.png", "mirrored.png"]), [-1] * 3, expected)


def test_the_limit_is_balanced_seeded_and_stable_as_it_grows():
    labels = np.repeat([0, 1, 2], [30, 8, 2])
    np.savez("a.npz", images=np.zeros((40, 2, 2), "u1"), labels=labels)
    images = load_dataset("a.npz")
    order = images.select(99)
    assert sorted(order) == list(range(40))
    assert all(images.select(limit) == order[:limit] for limit in range(1, 40))
    assert Counter(labels[order[:6]]) == {0: 2, 1: 2, 2: 2}
    assert Counter(labels[order[:12]]) == {0: 5, 1: 5, 2: 2}
    assert images.select(12, seed=1) != order[:12]
    assert images.select(indices=[5, 1, 5]) == [5, 1]
    with pytest.raises(InputError, match="0 to 39"):
        images.select(indices=[40])
