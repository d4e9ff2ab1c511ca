"""Write docs/findings.md and its figure from the studies' results, and ship their first seed's checkpoints as the zoo.

    python experiments/publish_study.py [--zoo STUDY OUT [--data-root DIR]]

The page needs only the committed result files. Its sentences are in findings.md.jinja: read them again whenever the
results change. --zoo names a study and its --out, which has the checkpoints. After shipping other models, run the
README's comparison and keep its figure as docs/comparison.png.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import mean

from jinja2 import Environment, FileSystemLoader, StrictUndefined

import interact_ood
from interact_ood.analysis.statistics.verdicts import FAILS, HOLDS, INCONCLUSIVE
from interact_ood.models import zoo
from interact_ood.models.checkpoints import read_weights
from interact_ood.models.trained import FILE_NAME, read_description, write_checkpoint
from interact_ood.reports.figure_files import save_figure
from interact_ood.reports.table import cell_text
from interact_ood.studies.claims import EVERY, NEGLIGIBLE
from interact_ood.studies.definition import detectors, nulls
from interact_ood.studies.figures import changes_by_method, side_by_side
from interact_ood.studies.hypothesis import ALL_LOGITS, CENTRED, MATCHED, PLAIN
from interact_ood.studies.parsing import read_study
from interact_ood.studies.results import finished_results
from interact_ood.studies.tables import study_report
from interact_ood.studies.workspace import Workspace

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
STUDIES = {name: read_study(HERE / f"{name}.toml") for name in ("confirm", "cpu", "penalties", "published")}
MODELS = {  # the study and the ID set of each column of the table
    "DenseNet, CIFAR-10": ("published", "cifar10"),
    "DenseNet, CIFAR-100": ("published", "cifar100"),
    "ResNet-8, CIFAR-10": ("confirm", "cifar10"),
}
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


def part(found, models, table):
    study, dataset = MODELS[models]
    return found[study][table].where(dataset=dataset)


def claim_rows(found, models):
    """The other studies of ResNet-8 add the methods that confirm.toml does not train."""
    rows = part(found, models, "claims").rows
    if MODELS[models][0] != "confirm":
        return rows
    covered = {row["method"] for row in rows}
    others = [*found["cpu"]["claims"].rows, *found["penalties"]["claims"].rows]
    return [*rows, *(row for row in others if row["method"] not in covered)]


def hypothesis_cell(rows):
    """The effects without the name of their measure, which the hypothesis gives."""
    if not rows:
        return ""
    (row,) = rows
    effects = row["evidence"].replace(f"{row['measure']} ", "").replace("; ", "<br>")
    bound = f" (within ±{row['negligible']:.0%})" * (row["verdict"] == NEGLIGIBLE)
    null = f"<br>null: {row['null'].partition(' ')[2]}" if row["null"] else ""
    return f"**{row['verdict']}**{bound}: {effects}{null}"


def claim_cell(rows):
    def marked(row):
        name = "the claim that all do" if row["method"] == EVERY else row["method"]
        return name + "†" * row["sets_disagree"] + "‡" * (row["survives"] == "no")

    found = {name: [marked(row) for row in rows if row["verdict"] == name] for name in (HOLDS, FAILS, INCONCLUSIVE)}
    if found[INCONCLUSIVE] and not found[HOLDS] + found[FAILS]:
        return INCONCLUSIVE
    return "<br>".join(f"**{name}**: {', '.join(found[name])}" for name in (HOLDS, FAILS) if found[name])


def claims_table(found):
    """A column for each kind of model. The primary hypotheses come first."""
    parts = {
        "Fixed beforehand": ([part(found, models, "hypotheses").rows for models in MODELS], "says", hypothesis_cell),
        "Exploratory: narrower intervals, and all orders are of the log-odds": (
            [claim_rows(found, models) for models in MODELS],
            "claim",
            claim_cell,
        ),
    }
    lines = []
    for heading, (columns, key, cell) in parts.items():
        lines.append([f"***{heading}***", *[""] * len(columns)])
        for text in dict.fromkeys(row[key] for rows in columns for row in rows):
            lines.append([text, *(cell([row for row in rows if row[key] == text]) for rows in columns)])
    return markdown(["claim", *MODELS], lines)


def changes_figure(found):
    """Every method's change from its baseline, in detection and in three measures of the shift."""
    members = [
        (models, method)
        for models, (study, _) in MODELS.items()
        for method in detectors(STUDIES[study].arms) + nulls(STUDIES[study].arms)
    ]
    places = [[place for place, member in enumerate(members) if member[0] == models] for models in MODELS]

    def column(table, key, **where):
        rows = (part(found, models, table).where(method=method, **where) for models, method in members)
        return [next(iter(row[key]), None) for row in rows]

    def panel(title, xlabel, series, ax, **options):
        labels = [name.replace("ce-other", "null") for _, name in members]
        changes_by_method(labels, series, ax, title=title, xlabel=f"change in {xlabel}", **options)
        for group in places[1:]:
            ax.axhline(group[0] - 0.5, color="0.7", linewidth=0.8)

    auroc = {"": column("claims", "effect", claim="Detects OOD better than ce")}
    share = {"": column("shares", "high_change", reading=PLAIN)}
    controls = {reading: column("shares", "high_change", reading=reading) for reading in (CENTRED, MATCHED)}
    games = STUDIES["published"].degrees
    degrees = {game: column("whole_image", "change", game=game, reading=ALL_LOGITS) for game in games}
    figure = side_by_side(
        4.2,
        partial(panel, "Detection", "AUROC", auroc),
        partial(panel, "The papers' measure", "high share", share),
        partial(panel, "Without the logits' size", "high share", controls, first_colour=1),
        partial(panel, "The whole image", "mean degree", degrees, first_colour=3),
    )
    figure.set_figwidth(10)
    names = [models.replace(", ", "\n") for models in MODELS]
    figure.axes[0].yaxis.remove_overlapping_locs = False
    figure.axes[0].set_yticks(list(map(mean, places)), names, minor=True, fontweight="bold")
    figure.axes[0].tick_params("y", which="minor", length=0, pad=65)
    return figure


def reports():
    return {name: study_report(study, finished_results(study, study.results), {}) for name, study in STUDIES.items()}


def findings_page(found):
    templates = Environment(
        loader=FileSystemLoader(HERE), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters |= {"shown": cell_text, "points": lambda share: f"{100 * share:.1f}"}
    templates.globals |= {"claims_table": claims_table(found), "shipped_table": shipped_table()}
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
            ship(result, Workspace(STUDIES[name], Path(out), arguments.data_root, False))
    for name in SHIPPED:
        for result in shipped_results(name):
            renew_figures(result)
    found = reports()
    (DOCS / "findings.md").write_text(findings_page(found), encoding="utf-8")
    save_figure(changes_figure(found), DOCS / "shift.png")


if __name__ == "__main__":
    main()
