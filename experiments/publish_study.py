"""Write docs/findings.md and its figure from the studies' results, and ship their first seed's checkpoints as the zoo.

    python experiments/publish_study.py [--zoo STUDY OUT [--data-root DIR]]

The page needs only the committed result files. Its sentences are in findings.md.jinja: read them again whenever the
results change. --zoo names a study and its --out, which has the checkpoints. After shipping other models, run the
README's comparison and keep its figure as docs/comparison.png.
"""

import argparse
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

import interact_ood
from interact_ood.analysis.verdicts import FAILS, HOLDS, INCONCLUSIVE
from interact_ood.models import zoo
from interact_ood.models.checkpoints import read_weights
from interact_ood.models.trained import FILE_NAME, read_description, write_checkpoint
from interact_ood.reports.figure_files import save
from interact_ood.reports.table import cell_text
from interact_ood.studies.claims import PENDING
from interact_ood.studies.definition import read_study
from interact_ood.studies.figures import study_figures
from interact_ood.studies.inputs import Inputs
from interact_ood.studies.pages import by_claim
from interact_ood.studies.results import finished_results
from interact_ood.studies.tables import study_report

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
STUDIES = {name: read_study(HERE / f"{name}.toml") for name in ("cpu", "penalties", "published")}
SHIPPED = {"cpu": [arm.label for arm in STUDIES["cpu"].arms], "penalties": ["low-order 0.1", "high-order 0.1"]}


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def shipped_table():
    found = {name: read_description(zoo.from_zoo(name, None)[1])["measured"] for name in zoo.zoo_names()}
    sets = list(STUDIES["cpu"].data[0].kinds)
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


def hypotheses_table(report):
    """A column for each ID set."""
    table = report["hypotheses"]
    rows = [
        [says, *(f"**{row['verdict']}**: {row['evidence']}" for row in table.where(says=says).rows)]
        for says in dict.fromkeys(table["says"])
    ]
    return markdown(["hypothesis", *dict.fromkeys(table["dataset"])], rows)


def reports():
    return {name: study_report(study, finished_results(study, study.results), {}) for name, study in STUDIES.items()}


def findings_page(found):
    templates = Environment(
        loader=FileSystemLoader(HERE), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters |= {"shown": cell_text, "points": lambda share: f"{100 * share:.1f}"}
    templates.globals |= {"overview": overview, "shipped_table": shipped_table, "hypotheses_table": hypotheses_table}
    templates.globals["dosed"] = lambda method: found["penalties"]["penalties"].where(method=method).rows[0]
    return templates.get_template("findings.md.jinja").render(found)


def shipped_results(name):
    results = finished_results(STUDIES[name], STUDIES[name].results)
    return [result for result in results if result.cell.seed == 0 and result.cell.arm.label in SHIPPED[name]]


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
    write_checkpoint(zoo.FOLDER / f"{cell.arm.method}.safetensors", description | {"measured": measured(result)}, kept)


def measured(result):
    model, detection = result.sections["model"], result.sections["detection"]
    # The digest is of the weights with their projector.
    facts = {"weights": model["weights"], "accuracy": detection["accuracy"], "score": model["score"]}
    return facts | detection["own"]["sets"]


def renew_figures(result):
    """For a shipped model that the study has measured again."""
    path = zoo.FOLDER / f"{result.cell.arm.method}.safetensors"
    description, found = read_description(path), measured(result)
    if description["measured"]["weights"] == found["weights"] and description["measured"] != found:
        write_checkpoint(path, description | {"measured": found}, read_weights(path).state)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--zoo", nargs=2, metavar=("STUDY", "OUT"))
    parser.add_argument("--data-root", type=Path)
    if (arguments := parser.parse_args()).zoo:
        name, out = arguments.zoo
        if name not in SHIPPED:
            parser.error(f"choose a study from {', '.join(SHIPPED)}")
        for result in shipped_results(name):
            ship(result, Inputs(STUDIES[name], Path(out), arguments.data_root, False))
    for name in SHIPPED:
        for result in shipped_results(name):
            renew_figures(result)
    found = reports()
    (DOCS / "findings.md").write_text(findings_page(found), encoding="utf-8")
    save(study_figures(found["cpu"], "cifar10", "resnet8")["shift"][0], DOCS / "shift.png")


if __name__ == "__main__":
    main()
