"""The pages on studies are written by hand, so these tests hold them against the code."""

import re
from pathlib import Path

import pytest

from interact_ood.studies import study_file
from interact_ood.studies.parsing import read_study

DOCS = Path(__file__).parents[2] / "docs"
HEADINGS = {
    "Keys at the top": study_file.StudyFile,
    "`[data.NAME]`": study_file.DataTable,
    "`[methods.NAME]`": study_file.MethodTable,
    "`[evaluate]`": study_file.EvaluateTable,
    "`[attribute]`": study_file.AttributeTable,
    "`[degrees.NAME]`": study_file.DegreesTable,
    "`[score_change]`": study_file.ScoreChangeTable,
    "`[cues]`": study_file.CuesTable,
    "`[hypotheses.NAME]`": study_file.HypothesisTable,
    "Bounds in `[claims]`": study_file.ClaimsTable,
}


@pytest.mark.parametrize("table", study_file._Table.__subclasses__(), ids=lambda table: table.__name__)
def test_the_reference_has_every_key_of_a_study_file_with_its_default(table):
    page = (DOCS / "reference" / "study-files.md").read_text(encoding="utf-8")
    (heading,) = (heading for heading, described in HEADINGS.items() if described is table)
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`\w+`(?:, `\w+`)?) \| [^|]+ \| ([^|]+) \| [^|]+ \|$", section, re.MULTILINE)
    defaults = {key.strip("`"): default for keys, default in rows for key in keys.split(", ")}
    tables = re.findall(r"^\| \[`\[(\w+)", page, re.MULTILINE) if table is study_file.StudyFile else []
    assert {*defaults, *tables} == set(table.model_fields)

    for key, stated in defaults.items():
        default = table.model_fields[key].default
        if isinstance(default, int | float):
            assert float(stated.replace(",", "")) == default, key
        elif isinstance(default, str) and default:
            assert stated == f'`"{default}"`', key


def test_every_study_file_in_the_guide_can_be_read():
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / "studies.md").read_text(encoding="utf-8"), re.DOTALL)
    counts = []
    for example in examples:
        Path("study.toml").write_text(example)
        counts.append(len(read_study(Path("study.toml")).cells))
    assert counts == [6, 9]
