import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from interact_ood import open_run


def test_the_default_command_runs_on_the_fast_engine(cli, hub):
    result = cli("attribute", "--model", "resnet18", "--verbose")
    for expected in ("timm/resnet18.a1_in1k", "224x224", "Engine: fast", "bow tie", "Strongest coalitions"):
        assert expected in result.stdout
    assert " left" in result.stderr
    files = [Path(word) for word in result.stdout.split() if word.endswith((".h5", ".png"))]
    assert {file.suffix for file in files} == {".h5", ".png"}
    assert all(file.is_file() for file in files)


def test_imagenet_weights_on_small_images_warn(cli, hub, images):
    assert "--checkpoint" in cli("attribute", "--dataset", "set.npz", "--limit", 1, "--players", 2).stderr


def test_the_published_resnet20_on_real_images(cli, real_data, real_resnet20):
    model = "--model", "resnet20", "--checkpoint", real_resnet20
    summary = json.loads(
        cli("attribute", *model, "--dataset", "cifar10", "--data-root", real_data, "--limit", 8, "--json").stdout
    )
    assert (summary["engine"], summary["class_rule"], summary["n_images"]) == ("fast", "label", 8)
    assert len({image["label"] for image in summary["images"]}) == 8
    assert summary["misclassified"] == sum(image["label"] != image["predicted"] for image in summary["images"])
    assert (np.array(summary["noise_floor"]) < 0.01 * np.array(summary["order_strength"])).all()


def test_json_is_one_object_with_the_mean_profile(cli, checkpoint, images):
    options = "--indices", "0,4-5", "--patches", "1:1,2:5", "--target", "label", "--out", "a/run.h5", "--json"
    summary = json.loads(cli("attribute", "--checkpoint", checkpoint, "--dataset", "set.npz", *options).stdout)
    run = open_run("a/run.h5")
    np.testing.assert_allclose(summary["order_strength"], np.mean([result.order_strength() for result in run], axis=0))
    assert [image["target"] for image in summary["images"]] == [0, 1, 2]
    assert summary["misclassified"] == sum(result.predicted != result.target for result in run)
    assert (summary["model"]["input_size"], summary["n_players"], summary["figure"]) == (32, 2, str(Path("a/run.png")))


def test_text_says_what_was_assumed_and_how_to_change_it(cli, checkpoint, images):
    Image.fromarray(images[0]).save("a.png")
    Image.fromarray(images[1]).save("b.png")
    np.save("parts.npy", np.arange(1024).reshape(32, 32) // 256)
    arguments = "attribute", "--checkpoint", checkpoint, "--image", "a.png", "b.png", "--label-map", "parts.npy"
    text = cli(*arguments).stdout
    assert "--mean 0.485,0.456,0.406" in text and "2 computed" in text and "the 4 regions" in text
    assert "input statistics" not in cli(*arguments, "--mean", ".5,.5,.5", "--std", "1,1,1").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["attribute", "--players", "21"], "The limit is 20"),
        (["attribute", "--model", "wrn40-2"], "--checkpoint"),
        (["attribute", "--dataset", "cifar1"], "Did you mean 'cifar10'"),
        (["attribute", "--dataset", "svhn", "--no-download"], "test_32x32.mat"),
        (["attribute", "--image", "absent.png"], "absent.png does not exist"),
        (["attribute", "--image", "a.png", "--dataset", "b"], "not both"),
        (["attribute", "--patches", "1,2"], "ROW:COL"),
        (["attribute", "--reward", "loss"], "log-odds"),
        (["attribute", "--out", "run.png"], "must end in .h5"),
        (["sparsity", "."], "is not a run"),
        (["plot", "absent.h5"], "absent.h5 does not exist"),
    ],
)
def test_bad_input_gets_one_line(arguments, message, cli):
    result = cli(*arguments, code=None)
    assert result.exit_code != 0
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    "line",
    [
        "--help",
        "attribute --help",
        "plot run.h5 --out a.pdf",
        "compare run.h5 run.h5",
        "study study.toml --report-only",
    ],
)
def test_help_and_reading_never_import_torch(line):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "format-1", ".", dirs_exist_ok=True)
    command = [sys.executable, "-X", "importtime", "-m", "interact_ood_cli", *line.split()]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "click" in imported and "torch" not in imported


def test_the_figure_replaces_an_earlier_figure_but_never_the_users_image(cli, checkpoint, images):
    Image.fromarray(images[0]).save("cat.png")
    before = Path("cat.png").read_bytes()
    cli("attribute", "--checkpoint", checkpoint, "--image", "cat.png", "--players", 2, "--out", "cat.h5")
    cli("plot", "cat.h5")
    assert Path("cat.png").read_bytes() == before
    assert sorted(path.name for path in Path().glob("*.png")) == ["cat-2.png", "cat.png"]
