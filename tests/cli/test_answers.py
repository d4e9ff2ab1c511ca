"""Each command gives its answer within a screen, and the rest on request."""

import json
import re
import shlex
from pathlib import Path

import click
import pytest
import release
from example_helpers import all_commands
from helpers import fake_run, random_logits, small_run
from interact_ood_cli import main
from PIL import Image

import interact_ood
from interact_ood import InputError, Table
from interact_ood.reports.exports import TERMINAL_WIDTH
from interact_ood.reports.table import table_columns
from interact_ood.reports.wording import Caution, merged_notes


def test_every_command_opens_with_a_sentence_and_fits_a_screen(cli):
    release.write_inputs()
    for name, line in release.COMMANDS.items():
        brief = cli(*line.split()).stdout
        assert len(brief.splitlines()) <= (48 if name == "study" else 32), name  # a study answers several questions
        if "More     with --verbose" in brief:
            opening = brief.partition("\n\n")[0]
            assert opening.endswith(".") or name == "train", name
            assert max(map(len, brief.splitlines())) <= TERMINAL_WIDTH, name
            whole = cli(*line.split(), "--verbose").stdout
            assert whole.startswith(opening) and len(whole) > len(brief), name


@pytest.mark.parametrize("command", all_commands().values(), ids=lambda command: command.name)
def test_help_ends_with_an_example_that_parses(command, cli):
    words = shlex.split(command.example.replace("\\\n", ""))
    names = words[1 : words.index(command.name) + 1]
    arguments = words[words.index(command.name) + 1 :]
    command.make_context(command.name, arguments, **main.context_settings)  # click keeps the first help option it makes
    page = cli(*names, "--help").stdout
    assert page.split()[-3:] == words[-3:] and page.count("Example:") == 1
    assert all(option.opts[0] in page for option in command.params if isinstance(option, click.Option))


def test_help_groups_options_by_what_they_mean(cli):
    def under(heading, *command):
        return cli(*command, "--help").stdout.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]

    assert "--checkpoint" in under("Model", "attribute") and "--image " in under("Images", "attribute")
    assert "--k " in under("Fitted scores", "evaluate") and "--k " in under("Options", "spectral", "theory")


def test_a_caveat_is_said_once_and_the_data_keep_all():
    runs = {
        name: fake_run(f"{name}.h5", random_logits(0, rough=rough))
        for name, rough in zip("abcd", (0.1, 1, 2, 0.01), strict=True)
    }
    report = interact_ood.compare(runs)
    assert re.search(r"\bb and c\b.* larger .*\bd\b.* smaller", report.answer[0])
    assert [" ".join(text.split()).count("these checkpoints") for text in (str(report), report.details())] == [1, 1]
    assert "(a)" not in report.details() and "Walsh" in report.details() and "Walsh" not in str(report)
    assert {"verdicts", "controls", "ratios", "together", "walsh", "orders"} < report.to_dict()["tables"].keys()


def test_assumptions_stay_visible(cli, checkpoint, images):
    made = cli("attribute", "--checkpoint", checkpoint, "--dataset", "set.npz", "--players", 5, "--out", "a.h5").stdout
    small_run(interact_ood.load_model("zoo:ce"), images, "b.h5", 5, target="predicted")
    for text in (made, cli("sparsity", "a.h5").stdout, cli("compare", "a.h5", "b.h5").stdout):
        assert text.count("Assumed input statistics") == 1


def test_a_note_on_some_models_names_them_and_stays_a_caution():
    notes = merged_notes({"a": ["all", Caution("two")], "b": ["all", Caution("two")], "c": ["all"]})
    assert [(note, type(note)) for note in notes] == [("all", str), ("a and b: two", Caution)]


def test_a_wide_table_wraps_its_sentences_and_loses_no_word():
    words = [f"word{number}" for number in range(60)]
    text = str(Table("", table_columns("text", size="d"), [{"text": " ".join(words), "size": 7}]))
    assert (
        max(map(len, text.splitlines())) <= TERMINAL_WIDTH
        and [word for word in text.split() if "word" in word] == words
    )


def test_an_image_is_picked_by_its_place_or_its_name(cli, model, images, tmp_path):
    for place, name in enumerate(("cat/one.png", "cat/two.png", "dog/two.png")):
        file = tmp_path / "set" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[place]).save(file)
    run = small_run(model, interact_ood.load_dataset("set"))
    for name, place in {"cat/two.png": 1, "one.png": 0, "one": 0, "set/dog/two.png": 2, "2": 2}.items():
        used = json.loads(cli("indices", "run.h5", "--image", name, "--json").stdout)["images_used"]
        assert used == {"set": [run.column("name")[place]]}
    cli("plot", "run.h5", "--image", "dog/two", "--out", "dog.svg")
    assert "dog/two.png (explained" in (tmp_path / "dog.svg").read_text()
    with pytest.raises(InputError, match=r"any of cat/two.png \(place 1\), dog/two.png"):
        run.only("two.png")
    assert "Did you mean 'cat/one.png'" in cli("sparsity", "run.h5", "--image", "cat/on.png", code=1).stderr


@pytest.fixture
def own_model(images):
    """With three outputs and no class names, beside the folder `pets`."""
    Path("mine.py").write_text(
        "import interact_ood\nfrom torch import nn\n"
        "def net(): return nn.Sequential(nn.Flatten(), nn.Linear(3072, 3))\n"
        "spread = interact_ood.Score(lambda logits: logits.std(dim=1), of='logits', higher='ood')\n"
    )
    for place, image in enumerate(images):
        file = Path("pets", ("cat", "dog", "fox")[place % 3], f"{place}.png")
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(file)
    return "--model", "mine.py:net", "--dataset", "pets"


def test_an_accuracy_says_which_order_of_classes_it_assumed(cli, own_model):
    assert "outputs 0, 1 ... are cat, dog, fox" in cli("evaluate", *own_model).stdout
    named = json.loads(cli("evaluate", *own_model, "--classes", "fox, cat,dog", "--json").stdout)
    assert "order" not in named["model"]["assumptions"]
    assert {row["label"] for row in named["tables"]["scores"] if row["name"].startswith("fox")} == {0}


def test_a_negated_score_is_called_so(cli, own_model):
    small = "--grid", 4, "--budget", 64, "--image", "pets/cat/0.png"
    assert "if its negated spread is below -" in cli("why", *own_model, "--score", "mine.py:spread", *small).stdout
    cli("attribute", *own_model, "--reward", "mine.py:spread", "--players", 3, "--limit", 1, "--out", "run.h5")
    cli("plot", "run.h5", "--out", "run.svg")
    lines = re.findall(r"<!-- (.*?) -->", Path("run.svg").read_text())
    assert "spread is negated" in " ".join(lines)


def test_a_baseline_that_only_its_name_chose_is_pointed_out():
    Path("runs").mkdir()
    for seed, name in enumerate(("plain", "other")):
        fake_run(f"runs/{name}.h5", random_logits(seed))
    assert "baseline is other, because it is the folder's first run" in str(interact_ood.compare("runs"))
    assert "first run" not in str(interact_ood.compare("runs/plain.h5", "runs"))
