"""Folders and tables with more in them than one set's photos."""

import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from interact_ood import InputError, evaluate, load_dataset, load_images

PHOTO = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype="u1")
MASK = np.where(PHOTO[..., 0] > 200, 255, 0).astype("u1")


def save(pixels, *names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}.jpg", "{}.png"),
        ("{}.tif", "{}.bmp"),
        ("{}.png", "{}_mask.png"),
        ("images/{}.png", "masks/{}.png"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png"),
        ("crack/{}.png", "ground_truth/crack/{}_GT.png"),
        ("leftImg8bit/{}_left.png", "gtFine/{}_gtFine_labelIds.png"),
        ("{}.png", "{}_anno.png"),
    ],
)
def test_masks_are_refused_with_a_pattern_that_leaves_them_out(photo, mask):
    photos = [photo.format(index) for index in range(3)]
    save(PHOTO, *(f"set/{name}" for name in photos))
    save(MASK, *(f"set/{mask.format(index)}" for index in range(3)))
    with pytest.raises(InputError, match="looks like the segmentation mask") as refusal:
        load_dataset("set")
    pattern = str(refusal.value).partition("files='")[2].partition("'")[0]
    assert list(load_dataset("set", files=pattern).names) == photos
    assert len(load_dataset("set", files="*")) == 6


def test_a_pattern_can_leave_files_out_or_apply_to_one_set():
    save(PHOTO, "inside/a.jpg", "inside/b_old.jpg", "outside/c.png")
    assert list(load_dataset("inside", files="!*_old.*").names) == ["a.jpg"]
    patterns = ["a.*", "outside/*"]
    assert list(load_dataset("inside", files=patterns).names) == ["a.jpg"]
    assert list(load_dataset("outside", files=patterns).names) == ["c.png"]


def test_a_pattern_that_keeps_the_masks_is_refused():
    save(PHOTO, "set/a.png")
    save(MASK, "set/a_mask.png")
    with pytest.raises(InputError, match="looks like the segmentation mask"):
        load_dataset("set", files="*.png")


def test_photos_that_are_named_like_masks_stay():
    save(PHOTO, "set/mask/1.jpg", "set/mask/1.png", "set/face/1.jpg")
    assert load_dataset("set").labels.tolist() == [0, 1, 1]


def test_the_command_takes_the_same_files_of_every_folder(cli):
    for name, pixels in (("inside", PHOTO), ("outside", PHOTO // 2)):
        save(pixels, f"{name}/a.JPG", f"{name}/b.jpg")
        save(MASK, f"{name}/a.png", f"{name}/b.png")
    command = "evaluate", "--model", "zoo:ce", "--dataset", "inside", "--ood", "outside", "--json"
    assert "--files '*.JPG'" in cli(*command, code=1).stderr
    rows = json.loads(cli(*command, "--files", "*.jpg").stdout)["tables"]["scores"]
    assert [row["name"] for row in rows] == ["a.JPG", "b.jpg"] * 2
    assert "No image of inside matches *.gif" in cli(*command, "--files", "*.gif", code=1).stderr


@pytest.mark.parametrize(
    ("above", "stray"), [("", "preview.png"), ("images/", "logo.png"), ("images/", "images/x.png")]
)
def test_a_stray_image_leaves_the_others_their_labels(above, stray):
    save(PHOTO, f"set/{above}cat/a.png", f"set/{above}dog/b.png", f"set/{stray}")
    images = load_dataset("set")
    labels = {name: images.label_name(index) for index, name in enumerate(images.names)}
    assert labels == {f"{above}cat/a.png": "cat", f"{above}dog/b.png": "dog", stray: ""}


@pytest.mark.parametrize("stray", ["preview.png", "cat/preview.png", "cat/extra/a.png"])
def test_a_stray_image_does_not_pool_the_splits(stray):
    save(
        PHOTO, f"set/{stray}", *(f"set/{name}/{split}/a.png" for name in ("cat", "dog") for split in ("train", "test"))
    )
    assert list(load_dataset("set").names) == ["cat/test/a.png", "dog/test/a.png"]


def test_a_folder_that_only_holds_the_images_is_no_class():
    save(PHOTO, "set/Imgs/a.png")
    assert load_dataset("set").labels.tolist() == [-1]


def write_table(heading, values):
    save(PHOTO, "a.png", "b.png", "c.png")
    rows = [f"{name}.png,0,{value}\n" for name, value in zip("abc", values.split(","), strict=True)]
    Path("set.csv").write_text(f"file,label,{heading}\n{''.join(rows)}")


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("split", "0,0,1"),
        ("fold", "1,2,0"),
        ("cv_fold_id", "1,2,0"),
        ("Usage", "Training,Training,PublicTest"),
        ("part", "train,,test2"),
        ("group", "train,dev,eval"),
    ],
)
def test_an_unknown_split_column_is_refused_until_it_is_explained(heading, values):
    write_table(heading, values)
    with pytest.raises(InputError, match="which split each row is in"):
        load_dataset("set.csv")
    columns = {"split": heading, "test": values.rpartition(",")[2]}
    assert list(load_dataset("set.csv", columns=columns).names) == ["c.png"]
    assert list(load_dataset("set.csv", "train", columns=columns).names) == ["a.png", "b.png"]
    assert len(load_dataset("set.csv", columns={"split": "none"})) == 3


@pytest.mark.parametrize(
    ("heading", "values"), [("is_train", "1,1.0,0.0"), ("is_test", "no,no,yes"), ("is_training_img", "TRUE,TRUE,FALSE")]
)
def test_a_flag_tells_the_split_that_it_names(heading, values):
    write_table(heading, values)
    assert list(load_dataset("set.csv").names) == ["c.png"]


def test_columns_can_be_named(cli):
    save(PHOTO, "before/a.png", "after/b.png")
    Path("set.csv").write_text("old,new,kind,owner\nbefore/a.png,after/b.png,7,x\n")
    Path("other.csv").write_text("file\nbefore/a.png\n")
    with pytest.raises(InputError, match="could be those of any of: old, new"):
        load_dataset("set.csv")
    with pytest.raises(InputError, match="Did you mean 'new'"):
        load_dataset("set.csv", columns={"image": "neww"})
    options = "--dataset", "set.csv", "--ood", "other.csv", "--columns", "image=new", "label=kind", "--json"
    rows = json.loads(cli("evaluate", "--model", "zoo:ce", *options).stdout)["tables"]["scores"]
    assert [(row["name"], row["label"]) for row in rows] == [("after/b.png", 7), ("before/a.png", None)]


@pytest.mark.parametrize(
    "text",
    [
        "image_id,source,label\na,https://example.invalid/1.jpg,3\n",
        "url,file,digit\nhttps://example.invalid/1.jpg,a.png,3\n",
        "mask,image,label\nm.png,a.png,3\n",
    ],
)
def test_other_columns_of_files_are_not_the_images(text):
    save(PHOTO, "images/a.png")
    Path("set.csv").write_text(text)
    images = load_dataset("set.csv")
    assert (list(images.names), images.labels.tolist()) == (["a.png"], [3])


def test_a_name_without_a_suffix_never_picks_the_mask():
    save(PHOTO, "images/a.jpg")
    save(MASK, "images/a.png")
    Path("set.csv").write_text("id,label\na,0\n")
    with pytest.raises(InputError, match=r"could be a\.jpg or a\.png"):
        load_dataset("set.csv")
    assert list(load_dataset("set.csv", files="*.jpg").names) == ["a.jpg"]


def test_named_class_numbers_may_count_from_one():
    save(PHOTO, "a.png", "b.png")
    Path("set.csv").write_text("file,label,class_name\na.png,1,dog\nb.png,2,cat\n")
    images = load_dataset("set.csv")
    assert [images.label_name(index) for index in range(2)] == ["dog", "cat"]


def write_deep(name, values):
    """The name tells the layout."""
    if name.startswith("grey"):
        Image.fromarray(values[..., 0]).save(name)
    elif name == "planar.tif":
        tifffile.imwrite(name, values.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    elif name == "colour.tif":
        tifffile.imwrite(name, values, photometric="rgb", compression="lzw")
    elif name == "colour.ppm":
        Path(name).write_bytes(b"P6 16 16 65535\n" + values.astype(">u2").tobytes())
    else:
        opaque = np.dstack([values, np.full_like(values[..., 0], 65535)])
        Path(name).write_bytes(imagecodecs.png_encode(opaque if name == "opaque.png" else values))


DEEP_FILES = "grey.png", "grey.tif", "colour.png", "opaque.png", "colour.tif", "planar.tif", "colour.ppm"


@pytest.mark.parametrize("name", DEEP_FILES)
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_sixteen_bit_files_give_the_picture_once_their_range_is_known(name, bits):
    write_deep(name, (PHOTO / 255 * (2**bits - 1)).round().astype("u2"))
    expected = PHOTO[..., [0, 0, 0]] if name.startswith("grey") else PHOTO
    np.testing.assert_array_equal(load_images(name, bits=bits)[0], expected)
    with pytest.raises(InputError, match="too large"):
        load_images(name, bits=bits - 1)[0]
    if bits == 16:
        np.testing.assert_array_equal(load_images(name)[0], expected)
    else:
        with pytest.raises(InputError, match=f"bits={bits}"):
            load_images(name)[0]


def test_a_hot_pixel_does_not_hide_a_cameras_depth():
    picture = np.tile(PHOTO[..., 0], (4, 4))
    picture[0, 0] = 255
    values = (picture / 255 * 4095).round().astype("u2")
    values[0, 0] = 65535
    save(values, "a.png")
    with pytest.raises(InputError, match="bits=12"):
        load_images("a.png")[0]
    np.testing.assert_array_equal(load_images("a.png", bits=12)[0][..., 0], picture)


def test_a_dark_file_stops_an_evaluation_and_is_not_just_left_out(model):
    save(PHOTO, "set/a.png")
    save(PHOTO[..., 0].astype("u2") * 16, "set/b.png")
    with pytest.raises(InputError, match="bits=12"):
        evaluate(model, load_dataset("set"), progress=False)
    assert evaluate(model, load_dataset("set", bits=12), progress=False).facts["n_images"] == 2
