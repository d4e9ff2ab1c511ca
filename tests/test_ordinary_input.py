"""Files and models as people have them give the clean result, or a message that names the cause."""

import struct
import warnings
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import needs_torchscript, settled, small_run
from PIL import Image
from torch import nn

import interact_ood
from interact_ood import Grid, InputError, load_dataset, load_images, load_model
from interact_ood.support import memory, text_files

# From the EXIF standard: what is stored, given the upright picture.
STORED_AS = {
    1: lambda picture: picture,
    2: np.fliplr,
    3: lambda picture: np.rot90(picture, 2),
    4: np.flipud,
    5: lambda picture: picture.swapaxes(0, 1),
    6: np.rot90,
    7: lambda picture: np.rot90(picture, 2).swapaxes(0, 1),
    8: lambda picture: np.rot90(picture, -1),
}
BLOCKS = np.kron(np.random.default_rng(0).integers(0, 256, (2, 3, 3)), np.ones((16, 16, 1))).astype("u1")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_exif_orientation_comes_out_upright(orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"jpg": {"quality": 100, "subsampling": 0}, "webp": {"lossless": True}}.get(suffix, {})
    Image.fromarray(STORED_AS[orientation](BLOCKS)).save(f"photo.{suffix}", exif=exif, **options)
    np.testing.assert_allclose(load_images(f"photo.{suffix}")[0], BLOCKS, atol=3 * (suffix == "jpg"))


def test_formats_upper_case_and_awkward_paths_among_clutter(model):
    folder = Path("mes données 猫")
    folder.mkdir()
    for index, name in enumerate(("a b.BMP", "é.WEBP", "猫.Tif")):
        Image.fromarray(np.roll(BLOCKS, index, axis=2)).save(folder / name, lossless=True)
    for clutter in (".DS_Store", "._a b.BMP", "Thumbs.db"):
        (folder / clutter).write_bytes(b"\0\5\26\7")
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", "The model's crop hides")
        images = load_dataset(folder)
        run = small_run(model, images, folder / "résultat 1.h5")
    assert run.column("name").tolist() == ["a b.BMP", "é.WEBP", "猫.Tif"]
    np.testing.assert_array_equal([images[index] for index in range(3)], [np.roll(BLOCKS, k, axis=2) for k in range(3)])


def png_claiming(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)) + chunk(b"IDAT", b"")
    )


@pytest.mark.parametrize("side", [10_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    Path("huge.png").write_bytes(png_claiming(side))
    with pytest.raises(InputError, match="89,478,485 pixels"):
        load_images("huge.png")[0]


def test_arrays_and_label_maps_have_the_same_limit(cli, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    np.save("set.npy", np.zeros((1, 40, 40, 3), "u1"))
    np.save("map.npy", np.zeros((40, 40), int))
    for option in (("--dataset", "set.npy"), ("--label-map", "map.npy")):
        assert "more than 1,000 pixels" in cli("attribute", *option, code=1).stderr


def test_files_larger_than_memory_are_refused_unread(checkpoint, monkeypatch):
    np.savez_compressed("set.npz", images=np.zeros((100, 32, 32, 3), "u1"))
    Path("list.txt").write_text("a.png 0\n" * 20)
    monkeypatch.setattr(memory, "available_memory", lambda: 100_000)
    monkeypatch.setattr(text_files, "MAX_TEXT_BYTES", 100)
    assert Path("set.npz").stat().st_size < 100_000
    for load, message in (
        (lambda: load_dataset("set.npz"), "300.1 KiB of memory"),
        (lambda: load_model(checkpoint=checkpoint), "of memory"),
        (lambda: load_dataset("list.txt"), "a text file may have 100 bytes"),
    ):
        with pytest.raises(InputError, match=message):
            load()


def test_tensors_saved_on_cuda_load_on_the_cpu(checkpoint, model, monkeypatch):
    with monkeypatch.context() as patch:
        state = torch.load(checkpoint)
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
        torch.save(state, "gpu.pt")
    with zipfile.ZipFile("gpu.pt") as archive:
        assert b"cuda:3" in archive.read("gpu/data.pkl")
    assert load_model(checkpoint="gpu.pt", device="cpu").fingerprint() == model.fingerprint()


def tiny(channels=3, outputs=3):
    torch.manual_seed(0)
    layers = nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, outputs))


def run_of(network, images, name, channels=3, **options):
    model = load_model(network, input_size=32, mean=[0.5] * channels, std=[0.25] * channels)
    return small_run(model, images, f"{name}.h5", limit=2, **options)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("prepare", "tolerance"),
    [
        (lambda network: network.train(), 0),
        (nn.DataParallel, 0),
        (lambda network: torch.compile(network, backend="eager"), 0),
        pytest.param(lambda network: torch.jit.script(network.train()), 1e-5, marks=needs_torchscript),
        (lambda network: network.double(), 1e-5),
        (lambda network: network.half(), 1e-2),
        (lambda network: network.bfloat16(), 1e-1),
    ],
)
def test_models_in_any_state_give_the_plain_models_run_and_accuracy(prepare, tolerance, images):
    expected, network = run_of(settled(tiny(), 32), images, "plain"), prepare(settled(tiny(), 32))
    found = run_of(network, images, "prepared")
    np.testing.assert_allclose(found.column("values"), expected.column("values"), rtol=0, atol=tolerance)
    assert found.noise_floor()[0] < 1e-5
    plain, prepared = (
        load_model(one, input_size=32, mean=[0.5] * 3, std=[0.25] * 3) for one in (settled(tiny(), 32), network)
    )
    assert len({interact_ood.evaluate(one, images, progress=False).facts["accuracy"] for one in (plain, prepared)}) == 1


def test_a_one_channel_model_with_one_logit_sees_the_grey_picture(images):
    network = tiny(channels=1, outputs=1).eval()
    result = run_of(network, images, "grey", channels=1)[0]
    grey = torch.tensor(np.asarray(Image.fromarray(result.image).convert("F")))[None, None] / 255
    assert result.values[-1] == pytest.approx(network((grey - 0.5) / 0.25).item(), abs=1e-5)


def test_probabilities_are_warned_of_unless_the_output_itself_is_explained(images):
    network = nn.Sequential(tiny(), nn.Softmax(dim=1))
    with pytest.warns(UserWarning, match="look like probabilities"):
        run_of(network, images, "log-odds")
    with pytest.warns(UserWarning, match="look like probabilities"):
        interact_ood.explain(network, torch.rand(3, 8, 8), players=Grid(count=2))
    with pytest.warns(UserWarning, match="look like probabilities"):
        interact_ood.evaluate(load_model(network, input_size=32), images, progress=False)
    with warnings.catch_warnings(action="error"):
        run_of(network, images, "raw", reward="logit")
        run_of(nn.Sequential(tiny(), nn.LogSoftmax(dim=1)), images, "log-probabilities")


def test_nan_logits_name_the_image_and_spare_the_others():
    class Fragile(nn.Module):
        def forward(self, images):
            return (1.9 - images.amax((2, 3))).sqrt()

    Path("set").mkdir()
    for name, level in (("a.png", 10), ("white.png", 255), ("z.png", 20)):
        Image.new("RGB", (32, 32), (level,) * 3).save(f"set/{name}")
    model = load_model(Fragile(), input_size=32, mean=[0.5] * 3, std=[0.25] * 3)
    with pytest.raises(InputError, match=r"Image white\.png: .*NaN"):
        small_run(model, load_dataset("set"))
    assert interact_ood.open_run("run.h5").column("name").tolist() == ["a.png", "z.png"]


@pytest.mark.parametrize(
    "pack",
    [
        lambda state: {**state, "epoch": np.int64(3)},
        lambda state: {"state_dict": state, "name": np.str_("x"), "args": {"data": Path("data")}},
        lambda state: {"model_state": state, "epoch": 1},
        lambda state: {
            "state_dict": {f"model.{key}": value for key, value in state.items()}
            | {"criterion.weight": torch.ones(10)},
            "pytorch-lightning_version": "2.4.0",
        },
    ],
)
def test_what_is_saved_beside_the_weights_does_not_matter(pack, checkpoint, model):
    torch.save(pack(torch.load(checkpoint)), "packed.pt")
    assert load_model(checkpoint="packed.pt").fingerprint() == model.fingerprint()


def test_whole_numbers_never_turn_black_unannounced():
    grey = BLOCKS[..., 0]
    np.save("binary.npy", (BLOCKS[None] > 128).astype(int))
    np.testing.assert_array_equal(load_dataset("binary.npy")[0], 255 * (BLOCKS > 128))
    Image.fromarray(grey.astype("i4")).save("wide.tif")
    np.testing.assert_array_equal(load_images("wide.tif")[0][..., 0], grey)
    Image.fromarray(grey.astype("u2") * 16).save("twelve.png")
    with pytest.raises(InputError, match="bits=12"):
        load_images("twelve.png")[0]


@pytest.mark.parametrize(
    "job",
    [
        lambda model, images: interact_ood.attribute(model, "set.npz", "run.h5"),
        lambda model, images: interact_ood.stability(model, "set.npz"),
        lambda model, images: interact_ood.train("ce", "resnet8", "set.npz", "out"),
        lambda model, images: interact_ood.evaluate(model, "set.npz"),
        lambda model, images: interact_ood.evaluate(model, images, far="set.npz"),
        lambda model, images: interact_ood.spectral_probe(model, "set.npz", images),
        lambda model, images: interact_ood.spectral_connectivity(model, model, "set.npz", images),
    ],
)
def test_a_name_in_place_of_a_set_points_to_load_dataset(job, model, images):
    with pytest.raises(InputError, match=r"load_dataset.*'set\.npz'"):
        job(model, images)
