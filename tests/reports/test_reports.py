import csv
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from helpers import fake_run, random_logits
from latex_helpers import compile_tables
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
    assert all(part.has_data() or part.texts for part in ax.child_axes or [ax])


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


HOSTILE = [
    "=SUM(A1)",
    " @cmd",
    "\t-1+1",
    "\N{FULLWIDTH EQUALS SIGN}1",
    "_a$b_{$",
    'a--b``c"d\n%\\input{x}',
    "e\x1b\udcff",
]


def table_of_names():
    rows = [{"name": name, **dict.fromkeys(HOSTILE, -1.5)} for name in HOSTILE]
    table = interact_ood.Table(
        "\n".join(HOSTILE), {"name": ("name", "")} | {name: (name, "g") for name in HOSTILE}, rows
    )
    return interact_ood.Report("names", HOSTILE, {"first": table, "beside": table}, HOSTILE, {})


def test_no_heading_or_cell_of_any_csv_file_is_a_formula():
    for file in table_of_names().save("out.csv"):
        header, *rows = csv.reader(file.read_text(encoding="utf-8").splitlines())
        names = [row[0] for row in rows]
        assert names == header[1:] and names[:3] == ["'=SUM(A1)", "' @cmd", "\\t-1+1"] and names[3][0] == "'"
        assert names[4] == HOSTILE[4] and all(name.isprintable() for name in names)
        assert {cell for row in rows for cell in row[1:]} == {"-1.5"}


def test_latex_holds_no_command_or_ligature_of_the_users():
    comment, *lines = table_of_names()["first"].latex().splitlines()
    assert comment.startswith("%") and len(lines) == len(HOSTILE) + 6
    body = "\n".join(lines)
    assert not re.search(r"(?<!\\)[$%_#]|--|`|\"|\\input", body)
    assert all(len(re.findall(r"(?<!\\)&", line)) == len(HOSTILE) for line in lines if line.endswith(r"\\"))


def test_latex_tables_compile_with_any_character():
    codes = [*range(0x20, 0x530), *range(0x1E00, 0x2200), *map(ord, "猫😀≤−")]  # noqa: RUF001
    names = ["".join(map(chr, codes[start : start + 16])) for start in range(0, len(codes), 16)]
    rows = [{"name": name} for name in ["[first]", "*star", *names]]
    Path("all.tex").write_text(interact_ood.Table("all", {"name": ("name", "")}, rows).latex(), encoding="utf-8")
    compile_tables(["all.tex", *table_of_names().save("out.tex")])


def test_latex_keeps_accents_and_greek_letters():
    table = interact_ood.Table("", {"name": ("name", "")}, [{"name": "Müller λ=1 猫"}])
    assert r"Müller \ensuremath{\lambda}=1 {\ifdefined\Umathcode 猫\else[U+732B]\fi} \\" in table.latex()


@pytest.mark.filterwarnings("ignore:Glyph")
def test_figures_show_names_as_they_are():
    names = HOSTILE[4], "a$b$c\x1b\udcff"
    report = interact_ood.compare({name: fake_run(f"{i}.h5", random_logits(i, 4)) for i, name in enumerate(names)})
    figure = interact_ood.plot(report)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig("out.svg")
    texts = {"".join(node.itertext()) for node in ElementTree.parse("out.svg").iter("{http://www.w3.org/2000/svg}text")}
    assert {names[0], r"a$b$c\x1b\udcff"} <= texts
    assert json.loads(report.save("out.json")[0].read_text())["baseline"] == names[0]
    assert "mathjax_ignore" in report["summary"]._repr_html_()


def test_a_wrapped_cell_keeps_each_interval_on_one_line():
    text = "; ".join(f"{name} high share -4.2% [-7.0%, -1.3%]" for name in ("a", "bb", "ccc", "dddd", "eeeee") * 4)
    lines = str(interact_ood.Table("", {"effect": ("effect", "")}, [{"effect": text}])).splitlines()
    assert len(lines) > 6 and sum(line.count("[-7.0%, -1.3%]") for line in lines) == 20
