import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import fake_run, random_logits
from matplotlib.figure import Figure

import interact_ood
from interact_ood.training.traits import method_styles

ANALYSES = {
    "decompose": lambda a, b: interact_ood.decompose(a, 0.2, 0.9),
    "sparsity": lambda a, b: interact_ood.sparsity(a),
    "shapley": lambda a, b: interact_ood.indices(a),
    "and-or": lambda a, b: interact_ood.indices(a, "and-or", tolerance=0.04),
    "compare": lambda a, b: interact_ood.compare(a, fake_run("c.h5", random_logits(2, len(a)), source="a")),
    "ood": lambda a, b: interact_ood.compare_ood(a, far=b),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("case", ["usual", "one image", "constant"])
def test_every_result_prints_exports_and_plots_without_nan(analysis, case):
    def logits(seed):
        return np.ones((5, 64, 3)) if case == "constant" else random_logits(seed, 1 if case == "one image" else 5)

    report = ANALYSES[analysis](*(fake_run(f"{s}.h5", logits(i), weights="w", source=s) for i, s in enumerate("ab")))
    assert not re.search(r"\b(nan|inf|None)\b", str(report) + report.details() + report._repr_html_())
    if case == "constant":
        assert "does not depend on the players" in " ".join(report.findings)
    assert json.loads(report.save("out.json")[0].read_text())["findings"] == report.findings
    assert len(report.save("out.csv")) == max(1, sum(bool(table.rows) for table in report.tables.values()))
    figure = interact_ood.plot(report, "out.png")
    assert all((ax.get_xlabel() and ax.get_ylabel()) or ax.get_yticklabels() or ax.texts for ax in figure.axes)
    ax = Figure().add_subplot()
    assert report.plot(ax) is ax
    assert all(one.has_data() or one.texts for one in ax.child_axes or [ax])


def test_names_stay_text_in_html_csv_and_figures():
    names = ["=1+1", "<b>$x_{$"]
    report = interact_ood.compare({name: fake_run(f"{i}.h5", random_logits(i)) for i, name in enumerate(names)})
    assert "<b>$" not in report._repr_html_() and "&lt;b&gt;$" in report._repr_html_()
    report.save("out.svg")
    report.save("out.csv")
    rows = list(csv.DictReader(Path("out-orders.csv").read_text().splitlines()))
    assert rows[0]["method"] == "'=1+1"
    assert float(rows[-1]["change_low"]) == report["orders"]["change"][-1].low


def test_a_method_keeps_its_colour_and_no_two_share_one():
    assert method_styles(["oe"])["oe"] == method_styles(["ce", "mine", "oe"])["oe"]
    styles = method_styles(["mine", "logitnorm", "yours", "csi"])
    assert len({style["color"] for style in styles.values()}) == 4
