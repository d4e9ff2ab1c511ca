"""The layouts that benchmarks are published in, and what their labels mean."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from helpers import small_run
from PIL import Image

from interact_ood import InputError, evaluate, load_dataset
from interact_ood.datasets.class_rule import choose_class_rule, model_labels
from interact_ood.detection.sets import known_kind
from interact_ood.models.imagenet import imagenet_classes


def draw(*paths):
    for shade, path in enumerate(map(Path, paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (shade, 0, 0)).save(path, "PNG")


def labelled(images):
    return {name: images.label_name(index) or images.labels[index] for index, name in enumerate(images.names)}


def test_numbered_folders_follow_the_models_order_of_classes():
    draw(*(f"set/{number}/a.png" for number in range(12)))
    images, order = load_dataset("set"), sorted(map(str, range(12)))
    numbers = [name.partition("/")[0] for name in images.names]
    assert model_labels(images, None, 12, False, "").tolist() == list(map(int, numbers))
    assert model_labels(images, order, 12, False, "").tolist() == list(map(order.index, numbers))


@pytest.mark.parametrize("above", ["", "fog/3/"])
def test_some_of_imagenets_folders_keep_their_classes(above):
    draw(f"set/{above}n01443537/a.png", f"set/{above}n15075141/b.png")
    found = model_labels(load_dataset("set"), imagenet_classes(), 1000, True, "")
    assert [imagenet_classes()[label] for label in found] == ["goldfish", "toilet tissue"]


def test_a_folders_position_is_never_taken_for_its_class():
    draw("set/cats/a.png", "set/dogs/b.png")
    with pytest.raises(InputError, match="cannot be found among the model's 10"):
        choose_class_rule("label", load_dataset("set"), None, 10, False)


@pytest.mark.parametrize(
    ("train", "test"), [("Train", "Test"), ("train", "valid"), ("seg_train", "seg_test"), ("training", "validation")]
)
def test_splits_are_not_classes(train, test):
    draw(*(f"set/{split}/{name}/{split}.png" for split in (train, test) for name in "ab"))
    for split, folder in (("train", train), ("test", test)):
        assert labelled(load_dataset("set", split)) == {f"{name}/{folder}.png": name for name in "ab"}


def test_a_class_may_be_called_train():
    draw("set/train/a.png", "set/tram/b.png")
    assert list(load_dataset("set").classes) == ["train", "tram"]


@pytest.mark.parametrize(
    ("name", "inside", "kind"),
    [
        ("test_tin", "test_cifar10", "near"),
        ("test_cifar10", "test_cifar100", "near"),
        ("test_places365", "test_cifar10", "far"),
        ("test_ssb_hard", "test_imagenet", "near"),
        ("test_openimage_o", "test_imagenet200", "far"),
        ("test_mnist", "flowers", "other"),
    ],
)
def test_openoods_lists_are_near_or_far(name, inside, kind):
    assert known_kind(name, inside) == kind


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na.png,cat\nb c.png,dog\n",
        "\ufeffLabel;Width;Image\r\ncat;4;a.png\r\n\r\ndog;4;b c.png",
        'a.png\tcat\n"b c.png"\tdog\n',
        "id,label\na,cat\nb c,dog\n",
        "Pets of 2024\n\nfile,label,\na.png, cat\nb c.png,dog,\n",
        "Pets;;\nfile;weight;label\na.png;3,5;cat\nb c.png;12,25;dog\n",
        'file|note|label\na.png|"x, y"|cat\nb c.png||dog\n',
        "path,split,class\nother.png,train,owl\na.png,test,cat\nb c.png,test,dog\n",
    ],
)
def test_a_table_gives_each_image_its_label(text):
    draw("images/a.png", "images/b c.png")
    Path("set.csv").write_text(text, encoding="utf-8", newline="")
    images = load_dataset("set.csv")
    assert (labelled(images), images[1][0, 0, 0]) == ({"a.png": "cat", "b c.png": "dog"}, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,breed,owner\na.png,x,y\n", "could be any of: breed, owner"),
        ("file,label\na.png,1\na.png,2\n", "Line 3 .* second label"),
        ("file,label\na.png,1\nnotes,2\n", "Line 3 .* names no image"),
        ("file,label\na.png,1\na.png,1\nb.png,#DIV/0!\n", "Line 4 .*DIV/0.* among numbers"),
        ("file,label\na.png,1\nb.png,2.5\n", "Line 3 .*2.5.* whole class numbers"),
        ("x,y\n1,2\n", "no column of image files"),
        ("", "no column of image files"),
        ('file,label\na.png,"cat\nb.png,dog\n', "not a CSV file"),
    ],
)
def test_a_table_that_is_unclear_is_refused(text, message):
    draw("a.png", "b.png")
    Path("set.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_dataset("set.csv")


@pytest.mark.parametrize(
    ("cells", "labels"), [(("3.0e+00", "10"), [3, 10]), (("0", "-1.0"), [0, -1]), (("", ""), [-1, -1])]
)
def test_a_table_has_class_numbers_in_any_notation(cells, labels):
    draw("a.png", "b.png")
    Path("set.csv").write_text("file,label,owner\na.png,{},x\nb.png,{},y\n".format(*cells))
    assert load_dataset("set.csv").labels.tolist() == labels


def test_a_table_may_have_one_column():
    draw("a.png", "b.png")
    Path("set.csv").write_text("file\na.png\nb.png\n")
    assert labelled(load_dataset("set.csv")) == {"a.png": -1, "b.png": -1}


def test_a_guessed_column_is_an_assumption_with_a_switch():
    draw("a.png")
    Path("set.csv").write_text("file,label,class\na.png,3,cat\n")
    assert load_dataset("set.csv").assumptions == {"labels": "the column 'label'"}
    chosen = load_dataset("set.csv", labels="class")
    assert (labelled(chosen), chosen.assumptions) == ({"a.png": "cat"}, {})


def test_labels_beside_an_array_are_an_assumption_with_a_switch(cli, checkpoint):
    np.save("fog.npy", np.zeros((4, 32, 32, 3), "u1"))
    np.save("labels.npy", [3, 1, 4, 1])
    assert load_dataset("fog.npy").labels.tolist() == [3, 1, 4, 1]
    command = "evaluate", "--checkpoint", checkpoint, "--dataset", "fog.npy"
    assert "those of labels.npy" in cli(*command).stdout
    assert "no labels" in cli(*command, "--labels", "none").stdout


def test_mnists_own_files():
    pixels = np.arange(50, dtype="u1").reshape(2, 5, 5)
    Path("mnist").mkdir()
    header = bytes([0, 0, 8, 3]) + np.array(pixels.shape, ">u4").tobytes()
    Path("mnist/t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + pixels.tobytes()))
    Path("mnist/t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes([0, 0, 8, 1, 0, 0, 0, 2, 7, 2])))
    images = load_dataset("mnist")
    assert images.labels.tolist() == [7, 2] and np.array_equal(images[1][..., 0], pixels[1])


def test_tiny_imagenets_validation_labels():
    draw("tiny/train/n01/images/t.JPEG", "tiny/val/images/val_0.JPEG", "tiny/val/images/val_1.JPEG")
    Path("tiny/val/val_annotations.txt").write_text("val_0.JPEG\tn02\t0\t1\t2\t3\nval_1.JPEG\tn01\t0\t1\t2\t3\n")
    assert labelled(load_dataset("tiny")) == {"val_0.JPEG": "n02", "val_1.JPEG": "n01"}


@pytest.mark.parametrize("layout", ["{label}/{split}", "data/{split}/{label}"])
def test_splits_further_down_are_not_pooled(layout):
    draw(*(f"set/{layout.format(label=label, split=split)}/a.png" for label in "xy" for split in ("train", "test")))
    assert labelled(load_dataset("set")) == {f"{layout.format(label=one, split='test')}/a.png": one for one in "xy"}


@pytest.mark.parametrize(("heading", "codes"), [("split", "0 1 2"), ("is_valid", "False False True")])
def test_splits_as_codes(heading, codes):
    draw("a.png", "b.png", "c.png")
    Path("set.csv").write_text("file,y,{}\na.png,0,{}\nb.png,0,{}\nc.png,1,{}\n".format(heading, *codes.split()))
    images = load_dataset("set.csv")
    assert list(images.names) == ["c.png"]
    assert ("splits" in images.assumptions) == (heading == "split")


def test_a_file_that_names_its_class_numbers_is_matched_by_name():
    draw("a.png", "b.png")
    Path("set.csv").write_text("file,label,label_name\na.png,0,dog\nb.png,1,cat\n")
    pixels = np.zeros((2, 4, 4, 3), "u1")
    np.savez("numbers.npz", images=pixels, labels=[0, 1], label_names=["dog", "cat"])
    np.savez("hot.npz", images=pixels, labels=np.eye(2), classes=["dog", "cat"])
    np.savez("names.npz", images=pixels, labels=["dog", "cat"])
    for file in ("set.csv", "numbers.npz", "hot.npz", "names.npz"):
        assert model_labels(load_dataset(file), ["cat", "dog"], 2, False, "").tolist() == [1, 0]


def test_a_class_is_the_same_however_its_accents_are_stored():
    joined, apart = "caf\u00e9", "cafe\u0301"
    draw("a.png", "b.png", "c.png", f"folders/{apart}/a.png", "folders/bar/b.png")
    Path("set.csv").write_text(f"file,label\na.png,{apart}\nb.png,{joined}\nc.png,bar\n", encoding="utf-8")
    assert load_dataset("set.csv").labels.tolist() == [1, 1, 0]
    for source, labels in (("set.csv", [0, 0, 1]), ("folders", [1, 0])):
        assert model_labels(load_dataset(source), [joined, "bar"], 2, False, "").tolist() == labels


def test_an_accuracy_is_of_the_labelled_images(model, images):
    guesses = small_run(model, images, players=1, indices=range(12)).column("predicted")
    np.savez("some.npz", images=images.array, labels=np.r_[-1, -1, guesses[2:]])
    with pytest.warns(UserWarning, match="leaves out 2 images"):
        assert evaluate(model, load_dataset("some.npz")).facts["accuracy"] == 1


def test_an_export_does_not_replace_the_table_of_its_run(model, cli):
    draw("a.png")
    Path("set.csv").write_text("file,label\na.png,1\n")
    small_run(model, load_dataset("set.csv"))
    assert "is an input" in cli("sparsity", "run.h5", "--out", "set.csv", code=2).stderr
