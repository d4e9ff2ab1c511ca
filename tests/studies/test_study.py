"""The study command, from the file to the report."""

import csv
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from helpers import torchrun
from study_helpers import SMALL, study, watch

import interact_ood
from interact_ood import InputError
from interact_ood.models.trained import read_description
from interact_ood.studies import measure
from interact_ood.studies.parsing import read_study

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


def test_the_smoke_study_runs_every_method_and_judges_every_claim(cli, real_data):
    found = json.loads(cli("study", EXPERIMENTS / "smoke.toml", "--data-root", real_data, "--json").stdout)
    assert (found["failures"], found["missing"]) == ({}, [])
    claims = found["tables"]["claims"]
    assert len({row["method"] for row in found["tables"]["models"]}) == 10
    assert len({row["claim"] for row in claims}) == 15
    assert {row["verdict"] for row in claims} <= {"holds", "fails", "inconclusive"}
    assert {"2 seeds and images", "images (one seed)", "10 methods"} <= {row["over"] for row in claims}
    assert len(list(Path("runs/smoke/report/figures").glob("*.pdf"))) == 6
    assert not re.search(r'src="(?!data:)|\bnan\b(?![^"<]*")', Path(found["report"]).read_text())


@pytest.mark.parametrize("names", [["smoke"], ["cpu", "penalties"], ["paper"]], ids=" and ".join)
def test_the_shipped_study_files_have_all_ten_methods(names):
    assert len({arm.method for name in names for arm in read_study(EXPERIMENTS / f"{name}.toml").arms}) == 10


def test_an_order_loss_that_had_running_statistics_gets_no_verdict(sets, no_pages):
    text = SMALL.replace("[methods.t2fnorm]", "[methods.low-order]")

    def is_judged():
        report = study(text)
        judged = any(claim.startswith("Penalising") for claim in report["claims"]["claim"])
        assert judged != any("running statistics" in note for note in report.notes)
        return judged

    def record_as_earlier(**constant):
        file = Path("out/results/own_resnet8_low-order_seed0.json")
        stored = json.loads(file.read_text())
        constants = stored["sections"]["model"]["trained_as"]["constants"]
        del constants["running_statistics"]
        constants |= constant
        file.write_text(json.dumps(stored))

    assert is_judged()
    record_as_earlier(running_statistics=True)
    assert not is_judged()
    record_as_earlier()
    assert not is_judged()
    text = text.replace("ood_images = 2", "ood_images = 3")  # so that the file is written again
    assert not is_judged()


def test_methods_that_were_to_share_a_start_and_did_not_are_flagged(sets, no_pages, monkeypatch):
    own_start = '[methods.logitnorm]\nstart = "second"\n[starts.second]\nepochs = 2'
    assert "came out differently" not in " ".join(study(SMALL + own_start).notes)
    shutil.rmtree("out/models")
    Path("out/results/own_resnet8_t2fnorm_seed0.json").unlink()
    with monkeypatch.context() as another_processor:
        train = measure.train
        another_processor.setattr(measure, "train", lambda *args, **options: train(*args, **options | {"seed": 7}))
        assert "ce began from other weights than t2fnorm." in " ".join(study().notes)


@pytest.mark.parametrize(
    ("name", "methods"), [("confirm", {"logitnorm", "t2fnorm", "oe", "dal"}), ("published", {"oecc"})]
)
def test_the_shipped_hypotheses_leave_out_the_baseline_and_the_null(name, methods):
    assert {method for one in read_study(EXPERIMENTS / f"{name}.toml").hypotheses for method in one.methods} == methods


def test_the_figures_are_those_of_the_single_commands(sets, no_pages):
    report = study()
    (folder,) = Path("out/models").glob("*t2fnorm*[0-9a-f]")
    model, images = interact_ood.load_model(checkpoint=folder), interact_ood.load_dataset("id.npz")
    near = interact_ood.load_dataset("near.npy")
    alone = interact_ood.evaluate(model, images, near=near, progress=False)
    row = report["detection"].where(method="t2fnorm").rows[0]
    assert row["accuracy"].value == alone.facts["accuracy"]
    assert row["near"].value == pytest.approx(alone["metrics"]["auroc"][0].value, abs=1e-4)
    for reading, reward in (("log-odds", "log-odds"), ("centred logit", "centred-logit")):
        options = {"limit": 4, "players": interact_ood.Grid(count=5), "reward": reward, "progress": False}
        shares = interact_ood.attribute(model, images, f"{reward}.h5", **options).order_share()[1:]
        profile = report["profiles"].where(method="t2fnorm", reading=reading)["share"]
        assert [estimate.value for estimate in profile] == pytest.approx(shares, rel=2e-3)


def test_a_change_redoes_only_what_depends_on_it(sets, no_pages, monkeypatch):
    study()
    calls, ce = watch(monkeypatch, "train", "score_sets", "attribute"), Path("out/results/own_resnet8_ce_seed0.json")
    assert study(dry_run=True).facts["seconds"] == 0
    study()
    assert not calls

    before = ce.read_bytes()
    plan = study(SMALL + "tau = 0.2", dry_run=True)
    assert (plan["plan"]["method"], plan["plan"]["work"]) == (["t2fnorm"], ["train, evaluate, attribute"])
    assert plan.facts["seconds"] > 0 < plan.facts["bytes"]
    study(SMALL + "tau = 0.2")
    assert (calls.count("score_sets"), ce.read_bytes()) == (1, before)
    assert len(list(Path("out/models").glob("*/model.safetensors"))) == 4  # the earlier t2fnorm is kept

    calls.clear()
    study(SMALL.replace("ood_images = 2", "ood_images = 3") + "tau = 0.2")
    assert (calls.count("score_sets"), calls.count("attribute")) == (0, 4)

    calls.clear()
    changed = np.load("far.npy")
    changed[5, 0, 0, 0] ^= 1
    np.save("far.npy", changed)
    study(SMALL.replace("ood_images = 2", "ood_images = 3") + "tau = 0.2")
    assert (calls.count("score_sets"), calls.count("attribute")) == (2, 2)


def test_the_notes_count_the_images_that_were_explained(sets, no_pages):
    report = study(SMALL.replace("_images = ", "_images = 10").removesuffix("[methods.t2fnorm]\n"))
    assert re.findall(r"(\d+) (?:ID )?images", report.notes[0]) == ["12"] * 3


def test_recorded_results_need_neither_models_nor_data(sets, no_pages, monkeypatch):
    first = study()
    for folder in ("out/models", "out/runs"):
        shutil.rmtree(folder)
    calls = watch(monkeypatch, "train")
    assert study().to_dict() == first.to_dict()
    assert not calls
    Path("id.npz").unlink()
    assert study(report_only=True).to_dict() == first.to_dict()


def test_a_failed_model_is_reported_and_stops_no_other(sets, no_pages, cli):
    Path("study.toml").write_text(
        SMALL.replace("[methods.t2fnorm]", "[methods.logitnorm]\nlr = 1e38\n[methods.t2fnorm]")
    )
    result = cli("study", "study.toml", "--json", code=1)
    found = json.loads(result.stdout)
    assert list(found["failures"]) == ["logitnorm, resnet8 on own, seed 0"]
    assert "not finite" in found["findings"][-1]
    cli("merge", "runs/study", "--out", "merged")
    assert "not finite" in cli("study", "study.toml", "--out", "merged", "--report-only", code=1).stdout
    assert [row["method"] for row in found["tables"]["models"]] == ["ce", "t2fnorm"]
    assert {row["verdict"] for row in found["tables"]["claims"] if row["method"] == "logitnorm"} == {"not measured"}


def test_given_checkpoints_and_users_names_stay_text(sets):
    interact_ood.train(
        "ce", "resnet8", interact_ood.load_dataset("id.npz", "train"), "my models/0", epochs=1, progress=False
    )
    name = "=1+1 <b>$x_1$"
    text = f'title = "<script>"\n{SMALL}[methods."{name}"]\ncheckpoint = \'my models\\{{seed}}\'\n'
    Path("study.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").encode())
    report, tags = interact_ood.study("study.toml", "out", progress=False), set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(Path(report.facts["report"]).read_text())
    assert {"table", "img"} <= tags and not {"b", "script"} & tags
    with Path("out/report/tables/study-detection.csv").open() as stream:
        assert [row["method"] for row in csv.DictReader(stream)] == ["ce", "t2fnorm", f"'{name}"]
    assert r"=1+1 \textless{}b\textgreater{}\$x\_1\$" in Path("out/report/tables/study-detection.tex").read_text()


def test_shards_and_torchrun_give_the_single_study(sets, no_pages, cli):
    whole = study()["models"].rows
    assert [study(out=f"host{index}", shard=(index, 2)).facts["missing"] for index in range(2)] == [
        [f"{method}, resnet8 on own, seed 0"] for method in ("t2fnorm", "ce")
    ]
    cli("merge", "host0", "host1", "--out", "merged")
    assert study(out="merged", report_only=True)["models"].rows == whole
    found = json.loads(torchrun("-m", "interact_ood_cli", "study", "study.toml", "--out", "launched", "--json"))[
        "tables"
    ]["models"]
    assert [row["method"] for row in found] == ["ce", "t2fnorm"]
    assert [row["high_share_log-odds"] for row in found] == pytest.approx(
        [row["high_share_log-odds"] for row in whole], rel=0.01
    )
    assert len(list(Path("launched/models").glob("*/model.safetensors"))) == 3  # the start was trained once

    study(SMALL + "tau = 0.2", out="host1", shard=(1, 2))
    assert "different results" in cli("merge", "merged", "host1", code=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("models =", "modles =", "Did you mean 'models'"),
        ("resnet8", "resnet_8x", "Did you mean 'resnet8'"),
        ("methods.t2fnorm", "methods.t2fnrom", "Did you mean 't2fnorm'"),
        ("[methods.t2fnorm]", "[methods.t2fnorm]\ntua = 1", r"methods.t2fnorm.*Did you mean 'tau'"),
        ("[methods.t2fnorm]", "[methods.t2fnorm]\nlogits = 'scorign'", "Did you mean 'scoring'"),
        ('start = "first"', 'start = "frist"', "Did you mean 'first'"),
        ("id_images = 4", "id_images = 'four'", "whole number"),
        ("id_images = 4", "id_images = ", "not valid TOML.*line"),
        ("players = 5", "players = 30", "limit is 20"),
        ("far.npy", "absent.npy", "Unknown dataset 'absent.npy'"),
        ("far.npy", "near.npy", "two roles"),
        ("methods.t2fnorm", "methods.oe", "needs outliers"),
        ("[methods.t2fnorm]", "[methods.given]\ncheckpoint = 'absent.pt'", "absent.pt does not exist"),
        ("[methods.t2fnorm]", "[methods.own]\nmethod = 'evil.py:Method'", "`allow_code=True`"),
        ("resnet8", "evil.py:build", "`allow_code=True`"),
        ("[methods.t2fnorm]", "[methods.t2fnorm]\nchekpoint = 'a.pt'", "Did you mean 'checkpoint'"),
        ("[methods.t2fnorm]", "[methods.low_order]\ncheckpoint = 'a.pt'", "Did you mean 'low-order'"),
        ("[methods.t2fnorm]", "[methods.t2fnorm]\nmilestones = [0.5]", 'add schedule = "step"'),
        ('start = "first"', "", "No method starts from"),
        ("models =", "format_version = 2\nmodels =", "upgrade"),
    ],
)
def test_mistakes_are_named_before_any_work(old, new, message, sets):
    Path("evil.py").write_text("open('ran', 'w')")
    with pytest.raises(InputError, match=message):
        study(SMALL.replace(old, new))
    assert not Path("out").exists() and not Path("ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ('"id.npz"', r'"C:\temp\new"', r"'C:\temp\new'"),  # valid TOML, with a tab and a line break
        ('"far.npy"', r'"sets\far.npy"', r"'sets\far.npy'"),
        ("data.own", r'data."sets\birds"', r"'sets\birds'"),
        ("models =", r'title = "$\beta$"' + "\nmodels =", r"'$\beta$'"),
        ('"id.npz"', r'"C:\Users\me"', "single quotes"),
        ('"id.npz"', r'"sets\id.npz"', "single quotes"),
        ('"id.npz"', '"sets\\"', "single quotes"),
    ],
)
def test_a_single_backslash_in_double_quotes_is_refused_with_what_to_write(old, new, advice):
    with pytest.raises(InputError, match="backslash") as refusal:
        study(SMALL.replace(old, new))
    assert advice in str(refusal.value)


@pytest.mark.parametrize("path", [r"'C:\temp\new'", r'"C:\\temp\\new"', '"C:/temp/new"'])
def test_a_windows_path_is_read_in_every_spelling_that_toml_has(path):
    remarks = 'remarks = """\n\tTwo\n\tlines."""  # of C:\\temp\n'
    Path("study.toml").write_text(remarks + SMALL.replace('"id.npz"', path))
    definition = read_study(Path("study.toml"))
    assert definition.data[0].dataset == "C:/temp/new"
    assert definition.remarks == "Two lines."


def test_a_damaged_result_is_named_and_never_overwritten(sets):
    path = Path("out/results/own_resnet8_ce_seed0.json")
    path.parent.mkdir(parents=True)
    path.write_text('{"format": ')
    with pytest.raises(InputError, match="damaged"):
        study()
    assert path.read_text() == '{"format": '


def test_other_scores_are_those_of_evaluate_and_follow_the_users_code(sets, no_pages):
    source = "from interact_ood import Score\nlength = Score(lambda rows: rows.norm(dim=1), 'features', '{}')\n"
    Path("mine.py").write_text(source.format("id"))
    text = SMALL.replace("[methods.t2fnorm]", '[evaluate]\nscores = ["react", "mine.py:length"]\ntrain_limit = 6')
    with pytest.raises(InputError, match="allow_code"):
        study(text)
    found = {row["score"]: row["far"].value for row in study(text, allow_code=True)["scores"].rows}
    checkpoints = Path("out/models").glob("*/model.safetensors")
    (tuned,) = (file for file in checkpoints if read_description(file)["started_from"] != "scratch")
    model = interact_ood.load_model(checkpoint=tuned)
    inside, far, training = (interact_ood.load_dataset(*one) for one in (["id.npz"], ["far.npy"], ["id.npz", "train"]))
    direct = interact_ood.evaluate(
        model, inside, far, score=["react", "mine.py:length"], training_images=training, train_limit=6
    )
    assert found == pytest.approx({row["score"]: row["auroc"].value for row in direct["metrics"].rows}, abs=1e-4)
    Path("mine.py").write_text(source.format("ood"))
    (negated,) = study(text, allow_code=True)["scores"].where(score="length")["far"]
    assert found["length"] != 0.5 and negated.value == pytest.approx(1 - found["length"], abs=1e-4)
