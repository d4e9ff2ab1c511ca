"""Each command gives its answer within a screen, and the rest on request."""

import json
import shlex

import click
import pytest
import release
from helpers import fake_run, random_logits, small_run
from interact_ood_cli import main
from PIL import Image

import interact_ood
from interact_ood import InputError, Table
from interact_ood.reports.exports import WIDTH
from interact_ood.reports.table import show
from interact_ood.reports.wording import Caution, merged_notes


def commands(group=main):
    for command in group.commands.values():
        yield from commands(command) if isinstance(command, click.Group) else [command]


def test_every_command_opens_with_a_sentence_and_fits_a_screen(cli):
    release.write_inputs()
    for name, line in release.COMMANDS.items():
        brief = cli(*line.split()).stdout
        assert len(brief.splitlines()) <= 32, name
        if "More     with --verbose" in brief:
            opening = brief.partition("\n\n")[0]
            assert opening.endswith(".") or name == "train", name
            assert max(map(len, brief.splitlines())) <= WIDTH, name
            whole = cli(*line.split(), "--verbose").stdout
            assert whole.startswith(opening) and len(whole) > len(brief), name


@pytest.mark.parametrize("command", commands(), ids=lambda command: command.name)
def test_help_ends_with_an_example_that_parses(command, cli):
    words = shlex.split(command.example.replace("\\\n", ""))
    names, arguments = words[1 : words.index(command.name) + 1], words[words.index(command.name) + 1 :]
    command.make_context(command.name, arguments)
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
    assert report.answer[0] == "b and c rely more than a on many patches acting together; d relies less."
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
    text = str(Table("", show("text", size="d"), [{"text": " ".join(words), "size": 7}]))
    assert max(map(len, text.splitlines())) <= WIDTH and [one for one in text.split() if "word" in one] == words


def test_an_image_is_picked_by_its_place_or_its_name(cli, model, images, tmp_path):
    for place, name in enumerate(("cat/one.png", "cat/two.png", "dog/two.png")):
        (file := tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[place]).save(file)
    run = small_run(model, interact_ood.load_dataset("set"))
    for name, place in {"cat/two.png": 1, "one.png": 0, "one": 0, "set/dog/two.png": 2, "2": 2}.items():
        used = json.loads(cli("indices", "run.h5", "--image", name, "--json").stdout)["images_used"]
        assert used == {"set": [run.column("name")[place]]}
    cli("plot", "run.h5", "--image", "dog/two", "--out", "dog.svg")
    assert "dog/two.png (predicted" in (tmp_path / "dog.svg").read_text()
    with pytest.raises(InputError, match=r"any of cat/two.png \(place 1\), dog/two.png"):
        run.only("two.png")
    assert "Did you mean 'cat/one.png'" in cli("sparsity", "run.h5", "--image", "cat/on.png", code=1).stderr
