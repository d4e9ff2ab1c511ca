"""Turn the results of cpu.toml into docs/findings.md and its figures, and its first seed's checkpoints into the zoo.

    python experiments/publish_study.py [--zoo runs/cpu]

The page needs only the committed result files. --zoo names the study's --out, which has the checkpoints. After
shipping other models, run the README's comparison and keep its figure as docs/comparison.png.
"""

import argparse
from pathlib import Path

import interact_ood
from interact_ood.analysis.verdicts import FAILS, HOLDS, INCONCLUSIVE
from interact_ood.models import zoo
from interact_ood.models.checkpoints import read_weights
from interact_ood.models.trained import FILE_NAME, read_description, write_checkpoint
from interact_ood.reports.figure_files import save
from interact_ood.reports.table import Table
from interact_ood.studies.claims import PENDING
from interact_ood.studies.definition import read_study
from interact_ood.studies.figures import study_figures
from interact_ood.studies.inputs import Inputs
from interact_ood.studies.pages import by_claim
from interact_ood.studies.results import finished_results
from interact_ood.studies.tables import study_report

ROOT = Path(__file__).parents[1]
STUDY = read_study(ROOT / "experiments" / "cpu.toml")
FIGURES = ("profiles", "shift")


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def table_text(table: Table):
    return f"**{table.title}**\n\n{markdown([heading for heading, _ in table.columns.values()], table.cells())}"


def shipped_table():
    found = {name: read_description(zoo.from_zoo(name, None)[1])["measured"] for name in zoo.zoo_names()}
    sets = list(STUDY.data[0].kinds)
    rows = [
        [f"`{name}`", f"{figures['accuracy']:.1%}", figures["score"], *(f"{figures[one]['auroc']:.1%}" for one in sets)]
        for name, figures in found.items()
    ]
    return markdown(["model", "accuracy", "score", *(f"AUROC, {name}" for name in sets)], rows)


def overview(report):
    """The methods under each verdict, for each claim and for those of its controls that change a verdict."""
    found = report["claims"]["verdict"] + report["controls"]["verdict"]
    verdicts, lines = [name for name in (HOLDS, FAILS, INCONCLUSIVE, PENDING) if name in found], []

    def cells(rows):
        return [
            ", ".join(row["method"] + "†" * row["sets_disagree"] for row in rows if row["verdict"] == verdict)
            for verdict in verdicts
        ]

    for claim, rows in by_claim(report["claims"]):
        lines.append([f"**{claim}**", *cells(rows)])
        controls = report["controls"].where(claim=claim)
        for name in dict.fromkeys(controls["control"]):
            if (changed := cells(controls.where(control=name).rows)) != cells(rows):
                lines.append([f"&emsp;{name}", *changed])
    return markdown(["claim, and controls that differ", *verdicts], lines)


def claim_table(report, claim, rows):
    def controls(method):
        found = report["controls"].where(claim=claim, method=method).rows
        return "<br>".join(f"{one['control']}: {one['verdict']} ({one['evidence']})" for one in found)

    keys = ("method", "verdict", "evidence", "over", "survives")
    header = ["method", "verdict", "effect [interval]", "interval over", "survives", "controls"]
    return markdown(header, [[*(row[key] for key in keys), controls(row["method"])] for row in rows])


def findings_page(report, figures):
    parts = [
        "# Findings",
        "<!-- Written by experiments/publish_study.py from experiments/results/cpu. -->",
        f"{STUDY.title}. {' '.join(report.findings)} The protocol is [experiments/cpu.toml](../experiments/cpu.toml), "
        "and [studies.md](studies.md#repeating-the-cpu-study) says how it was run.",
        report.notes[0],
        overview(report),
        "† The OOD sets disagree, so the mean is no safe guide. Inconclusive means that these seeds cannot tell, "
        "not that there is no effect.",
        *(f"![The study's {name}]({name}.png)\n\n{figures[name][1]}" for name in FIGURES),
        "## Claims",
    ]
    parts += [f"**{claim}**\n\n{claim_table(report, claim, rows)}" for claim, rows in by_claim(report["claims"])]
    parts += ["## How to read this", "\n".join(f"- {note}" for note in report.notes[1:]), "## Measurements"]
    parts += [
        table_text(report[name])
        for name in ("detection", "by_set", "published", "shares", "similarity", "stability", "probes", "models")
        if report[name].rows
    ]
    return "\n\n".join([*parts, "## Shipped models", shipped_table()]) + "\n"


def ship(result, inputs):
    cell = result.cell
    path = inputs.folder(cell, cell.arm.training) / FILE_NAME
    if interact_ood.load_model(checkpoint=path).fingerprint() != result.sections["model"]["weights"]:
        raise SystemExit(f"{path} is not the model whose result is recorded.")
    state = read_weights(path).state
    kept = {key: tensor for key, tensor in state.items() if not key.startswith("projector.")}
    description = read_description(path) | {"without_projector": len(kept) < len(state)}
    description["recipe"] = result.sections["model"]["settings"]["training"]
    zoo.FOLDER.mkdir(exist_ok=True)
    write_checkpoint(zoo.FOLDER / f"{cell.arm.label}.safetensors", description | {"measured": measured(result)}, kept)


def measured(result):
    model, detection = result.sections["model"], result.sections["detection"]
    # The digest is of the weights with their projector.
    facts = {"weights": model["weights"], "accuracy": detection["accuracy"], "score": model["score"]}
    return facts | detection["own"]["sets"]


def renew_figures(result):
    """For a shipped model that the study has measured again."""
    path = zoo.FOLDER / f"{result.cell.arm.label}.safetensors"
    description, found = read_description(path), measured(result)
    if description["measured"]["weights"] == found["weights"] and description["measured"] != found:
        write_checkpoint(path, description | {"measured": found}, read_weights(path).state)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--zoo", type=Path, metavar="DIR")
    arguments, results = parser.parse_args(), finished_results(STUDY, STUDY.results)
    inputs = Inputs(STUDY, arguments.zoo, None, False)
    for result in (result for result in results if result.cell.seed == 0):
        ship(result, inputs) if arguments.zoo else renew_figures(result)
    report = study_report(STUDY, results, {})
    figures = study_figures(report, "cifar10", "resnet8")
    (ROOT / "docs" / "findings.md").write_text(findings_page(report, figures), encoding="utf-8")
    for name in FIGURES:
        save(figures[name][0], ROOT / "docs" / f"{name}.png")


if __name__ == "__main__":
    main()
