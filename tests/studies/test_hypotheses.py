"""Primary hypotheses, whole-image games beside exact ones, and what the order penalties act on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from study_helpers import FILE, SMALL, evidence_of, made_up, study, watch

import interact_ood
from interact_ood import InputError
from interact_ood.studies.measure_games import GameSections
from interact_ood.studies.parsing import read_study
from interact_ood.studies.report.primary import judge_hypotheses
from interact_ood.studies.score_change import measure_changes

WIDER = """
[methods.low-order]
weight = 2.0
[degrees.blur]
grid = 4
budget = 64
baseline = "blur"
[score_change]
ranges = [[0, 0.3], [0.7, 1]]
images = 6
grid = 4
[hypotheses.degree]
says = "T2FNorm <raises> the degree"
measure = "mean degree"
direction = "up"
"""


def stated(*hypotheses):
    tables = "".join(f"hypotheses.h{number} = {{{text}}}\n" for number, text in enumerate(hypotheses))
    Path("study.toml").write_text(FILE.replace("oe = {}", "oe = {}, dal = {}, again = {method = 'ce'}") + tables)
    return read_study(Path("study.toml"))


def judged(*hypotheses, **planted):
    read = stated(*hypotheses)
    results = [made_up(cell, **planted.get(cell.arm.label, {})) for cell in read.cells]
    return judge_hypotheses(evidence_of(read, results))


@pytest.mark.parametrize("measure", ["high share", "log ratio"])
@pytest.mark.parametrize(
    ("tilts", "verdicts"),
    [
        ((0.5, 0.5), ["holds", "holds", "holds"]),
        ((0.5, -0.1), ["holds", "fails", "holds"]),
        ((0.5, 0), ["holds", "inconclusive", "holds"]),
        ((-0.5, -0.5), ["fails", "fails", "fails"]),
    ],
)
def test_planted_effects_on_average_for_every_method_and_for_some(measure, tilts, verdicts):
    hypotheses = (f"measure = '{measure}', direction = 'up', of = '{of}'" for of in ("average", "every", "some"))
    rows = judged(*hypotheses, oe={"tilt": tilts[0]}, dal={"tilt": tilts[1]})
    assert [row["verdict"] for row in rows] == verdicts
    assert {(row["methods"], row["over"]) for row in rows} == {("oe, dal", "3 seeds and 30 images")}
    assert rows[0]["level"] == pytest.approx(1 - 0.05 / 3)


def test_where_one_method_of_two_decides_the_level_shown_is_the_wider_one():
    hypotheses = (f"measure = 'high share', direction = 'up', of = '{of}'" for of in ("average", "every", "some"))
    rows = judged(*hypotheses, oe={"tilt": 0.5}, dal={"tilt": 0.5})
    assert [1 - row["level"] for row in rows] == pytest.approx([0.05 / 3, 0.05 / 3, 0.05 / 6])


def test_the_effect_is_that_of_the_reading_and_the_methods_named():
    hypothesis = "measure = 'log ratio', direction = 'down', methods = 'oe', against = 'dal', reading = 'common scale'"
    (row,) = judged(hypothesis, oe={"tilt": 1, "control_tilt": -0.3}, dal={"tilt": 0.2})
    orders = np.linspace(-1, 1, 8)
    expected = np.diff([np.log(np.exp(tilt * orders[6:]).sum() / np.exp(tilt * orders[0])) for tilt in (0.2, -0.3)])
    assert (row["verdict"], row["effect"].value) == ("holds", pytest.approx(expected[0], abs=0.03))


def test_no_effect_is_negligible_or_says_how_far_it_is_from_that():
    narrow, wide = judged(*(f"measure = 'auroc', direction = 'up', negligible = {size}" for size in (0.02, 0.0001)))
    assert (narrow["verdict"], wide["verdict"]) == ("negligible", "inconclusive")
    reach = max(-wide["effect"].low, wide["effect"].high) / 0.0001
    assert wide["outlook"].endswith(f"still allows a change {reach:.1f} times as large as a negligible one")
    (tiny,) = judged("measure = 'AUROC', direction = 'up', negligible = 0.1", oe={"auroc": 0.85})
    assert (tiny["verdict"], tiny["outlook"]) == ("holds", "too small to matter")


def test_an_interval_from_two_seeds_stays_within_what_a_change_in_share_can_be():
    read = stated("measure = 'high share', direction = 'up', methods = 'oe'")
    results = [made_up(cell, tilt=cell.seed * (cell.arm.label == "oe")) for cell in read.cells if cell.seed < 2]
    (row,) = judge_hypotheses(evidence_of(read, results))
    assert (row["verdict"], row["effect"].low, row["effect"].high) == ("inconclusive", -1, 1)


def test_the_null_has_its_own_effect_beside_that_of_the_methods():
    ratio = "measure = 'log ratio', direction = 'up'"
    hypotheses = ratio, f"{ratio}, methods = 'again'", f"{ratio}, methods = 'oe', against = 'dal'"
    methods, null, other = judged(*hypotheses, oe={"tilt": 1}, again={"tilt": -0.3})
    assert methods["null"] == null["evidence"].replace("log ratio", "again")
    assert (null["verdict"], null["null"], other["null"]) == ("fails", None, None)


def test_an_unfinished_study_counts_every_hypothesis_and_calls_its_verdicts_provisional(sets, no_pages):
    text = "seeds = [0, 1]" + SMALL.replace(
        "[starts.first]", "[data.other]\ndataset = 'id.npz'\nfar = 'far.npy'\n[starts.first]"
    )
    text += "[hypotheses.ratio]\nmeasure = 'log ratio'\ndirection = 'up'"
    report = study(text, shard=(0, 2))
    assert report["hypotheses"]["provisional"] == [True, True]
    assert "provisional" in report.answer[0]
    assert not any(study(text)["hypotheses"]["provisional"])
    for path in Path("out/results").glob("other_*"):
        path.unlink()
    report = study(text, report_only=True)
    assert report["hypotheses"].where(dataset="other")["verdict"] == ["not measured"]
    assert report.details().count("Primary hypotheses\n") == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("measure = 'high-share'", "Unknown measure.*high share"),
        ("measure = 'mean degree'", "needs a sampled game"),
        ("measure = 'auroc', reading = 'log-odds'", "Unknown reading"),
        ("measure = 'auroc', game = 'grey'", "gives no AUROC"),
        ("measure = 'auroc', methods = 'csi'", "csi"),
        ("measure = 'auroc', methods = 'ce'", "not ce itself"),
        ("measure = 'auroc', negligible = 3", "is a fraction: for 3%, write 0.03"),
        ("measure = 'auroc', data = 'other'", "other"),
    ],
)
def test_a_hypothesis_that_cannot_be_judged_is_refused_before_any_work(keys, message):
    with pytest.raises(InputError, match=rf"In \[hypotheses.h0\].*{message}"):
        stated(f"direction = 'up', {keys}")


def test_a_study_gives_the_figures_of_the_single_commands(sets, cli):
    report, images = study(SMALL + WIDER), interact_ood.load_dataset("id.npz")
    runs = {}
    for method in ("ce", "t2fnorm"):
        stored = json.loads(Path(f"out/results/own_resnet8_{method}_seed0.json").read_text())["sections"]
        exact = interact_ood.open_run(f"out/runs/own_resnet8_{method}_seed0/{stored['profile of ID']['run']}")
        models = (interact_ood.load_model(checkpoint=one) for one in Path("out/models").glob(f"*_{method}_*[0-9a-f]"))
        model = next(one for one in models if one.fingerprint() == stored["model"]["weights"])
        options = {"limit": 4, "budget": 64, "keep": 0.5, "baseline": "blur", "progress": False}
        runs[method] = [
            exact,
            interact_ood.attribute(model, images, f"{method}.h5", players=interact_ood.Grid(4, "all"), **options),
        ]
    compared = interact_ood.compare(runs)
    (row,) = report["hypotheses"].rows
    assert "provisional" not in str(report)
    assert "null" not in report["hypotheses"].columns
    assert Path("out/report/figures/own_resnet8_whole-image.pdf").exists()
    assert row["effect"].value == pytest.approx(compared["whole_image_verdicts"]["change"][0].value, abs=1e-3)
    ratio = report["ratios"].where(method="t2fnorm", reading="log-odds")["change"][0]
    assert ratio.value == pytest.approx(compared["ratios"].where(reading="the reward")["change"][1].value, abs=1e-3)
    pairs = interact_ood.indices(runs["ce"][0], index="multi-order")["values"]["j"]
    assert [one.value for one in report["pairs"].where(method="ce")["j"]] == pytest.approx(
        [one.value for one in pairs], abs=1e-3
    )
    assert [(row["range"], row["method"], row["weight"]) for row in report["penalties"].rows[2:]] == [
        ("70% to 100%", "ce", None),
        ("70% to 100%", "t2fnorm", None),
        ("70% to 100%", "low-order", 2),
    ]
    page = Path(report.facts["report"]).read_text()
    assert "T2FNorm &lt;raises&gt; the degree" in page
    assert "What the penalties act on" in page
    for folder in ("out/models", "out/runs"):
        shutil.rmtree(folder)
    Path("id.npz").unlink()
    assert row["evidence"] in cli("study", "study.toml", "--out", "out", "--report-only").stdout


def test_the_change_in_score_is_that_between_the_whole_image_and_a_blank_one(images):
    model = interact_ood.load_model("zoo:ce")
    np.savez("few.npz", x_test=images.array, y_test=np.arange(len(images)) % 10)
    pictures = interact_ood.load_dataset("few.npz")
    (found,) = measure_changes(model, pictures, {"images": 99, "seed": 0, "grid": 8, "ranges": [[0, 1]]})["changes"]
    pixels = np.stack([model.preprocessing.fit(one) for one in images.array])
    with torch.no_grad():
        whole = model(batch := torch.from_numpy(model.preprocessing.normalise(pixels)).float()).double()
        blank = model(0 * batch).double()
    odds = (whole.softmax(1).logit() - blank.softmax(1).logit())[np.arange(len(images)), pictures.labels]
    assert found["log-odds"] == pytest.approx(odds.numpy(), rel=2e-3)
    assert found["certainty"] == pytest.approx(1 - stats.entropy((whole - blank).softmax(1), axis=1, base=10), rel=2e-3)
    assert found["correct"] == ((whole - blank).argmax(1).numpy() == pictures.labels).tolist()


def test_an_interrupted_model_keeps_the_sections_that_it_finished(sets, no_pages, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(GameSections, "stability", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        study(alone := SMALL.replace("[methods.t2fnorm]", ""))
    shutil.rmtree("out/runs")
    calls = watch(monkeypatch, "attribute", "score_sets")
    assert study(alone).facts["missing"] == []
    assert calls == ["attribute"] * 2


def test_a_checkpoint_is_found_in_the_data_root(sets, no_pages):
    images = interact_ood.load_dataset("id.npz", "train")
    interact_ood.train("ce", "resnet8", images, "root/given", epochs=1, progress=False)
    text = "models = 'resnet8'\ndata.own = {dataset = 'id.npz', far = 'far.npy'}\nmethods.ce.checkpoint = 'given'"
    assert study(text, data_root="root", dry_run=True).facts["models"] == 1
    with pytest.raises(InputError, match=r"given does not exist.*data root elsewhere"):
        study(text, data_root="elsewhere", dry_run=True)


def test_an_assumption_names_its_models_by_what_they_share(no_pages):
    notes = interact_ood.study(Path(__file__).parents[2] / "experiments/published.toml", "out", report_only=True).notes
    assert [note.partition(": Assumed")[0] for note in notes if ": Assumed" in note] == [
        "ce and oecc",
        "cifar10",
        "ce-other",
        "cifar100",
    ]
