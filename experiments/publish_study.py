"""Write docs/findings.md and its figure from the studies' results, and ship their first seed's checkpoints as the zoo.

    python experiments/publish_study.py [--zoo STUDY OUT [--data-root DIR]]

The page needs only the committed result files. Its sentences are in findings.md.jinja: read them again whenever the
results change. --zoo names a study and its --out, which has the checkpoints. After shipping other models, run
docs/draw_pictures.py and docs/build.py.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import mean

from jinja2 import Environment, FileSystemLoader, StrictUndefined

import interact_ood
from interact_ood.analysis.measures import ALL_LOGITS, CENTRED_LOGIT, COMMON_SCALE
from interact_ood.models import zoo
from interact_ood.models.checkpoints import read_weights
from interact_ood.models.trained import FILE_NAME, read_description, write_checkpoint
from interact_ood.reports.figure_files import save_figure
from interact_ood.reports.table import cell_text
from interact_ood.studies.definition import detectors, nulls
from interact_ood.studies.parsing import read_study
from interact_ood.studies.report.judgement import NEGLIGIBLE
from interact_ood.studies.report.panels import draw_changes, side_by_side
from interact_ood.studies.report.report import study_report
from interact_ood.studies.results import finished_results
from interact_ood.studies.workspace import Workspace

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
STUDIES = {name: read_study(HERE / f"{name}.toml") for name in ("confirm", "cpu", "penalties", "published", "shipped")}
MODELS = {  # the study and the ID set of each column of the table
    "DenseNet, CIFAR-10": ("published", "cifar10"),
    "DenseNet, CIFAR-100": ("published", "cifar100"),
    "ResNet-8, CIFAR-10": ("confirm", "cifar10"),
}
NAMES = {
    "oecc": "OECC",
    "ce-other": "null",
    "logitnorm": "LogitNorm",
    "t2fnorm": "T2FNorm",
    "oe": "OE",
    "dal": "DAL",
    "csi": "CSI",
}
GAMES = {"grey": "half hidden, grey mask", "blur": "half hidden, blur", "keep 0.9": "a tenth hidden"}
SHIPPED = {"cpu": [arm.label for arm in STUDIES["cpu"].arms], "penalties": ["low-order 0.1", "high-order 0.1"]}


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def shipped_table():
    sets = list(STUDIES["cpu"].data[0].kinds)
    rows = []
    for name in zoo.zoo_names():
        _, path = zoo.from_zoo(name, None)
        figures = read_description(path)["measured"]
        aurocs = [f"{figures[of_set]['auroc']:.1%}" for of_set in sets]
        rows.append([f"`{name}`", f"{figures['accuracy']:.1%}", figures["score"], *aurocs])
    return markdown(["model", "accuracy", "score", *(f"AUROC, {name}" for name in sets)], rows)


def table_of(reports, models, name):
    study, dataset = MODELS[models]
    return reports[study][name].where(dataset=dataset)


def verdict_text(row):
    text = f"**{row['verdict']}**"
    return f"{text} (within ±{row['negligible']:.0%})" if row["verdict"] == NEGLIGIBLE else text


def changes_text(row):
    """Return a hypothesis's changes without the name of their measure, which the hypothesis gives."""
    return row["evidence"].replace(f"{row['measure']} ", "").replace("; ", "<br>")


def hypotheses_table(reports, study):
    """Return a row for each hypothesis, with a column for each ID set of the study."""
    columns = [models for models, (name, _) in MODELS.items() if name == study]

    def cell(models, says):
        (row,) = table_of(reports, models, "hypotheses").where(says=says).rows
        null = f"<br>null: {row['null'].partition(' ')[2]}" if row["null"] else ""
        return f"{verdict_text(row)}<br>{changes_text(row)}{null}"

    hypotheses = dict.fromkeys(reports[study]["hypotheses"]["says"])
    rows = [[says, *(cell(models, says) for models in columns)] for says in hypotheses]
    return markdown(["hypothesis", *columns], rows)


def cue_rows(reports, models, study, dataset):
    """Return the baseline's AUROC and each method's gain on each OOD set, before and after all cues are matched."""
    report = reports[study]
    arms = STUDIES[study].arms
    sets = list(next(data for data in STUDIES[study].data if data.label == dataset).kinds)

    def of_baseline(name):
        (row,) = report["cue_sets"].where(dataset=dataset, method=arms[0].label, set=name).rows
        return f"{100 * row['auroc'].value:.0f} → {100 * row['matched_auroc'].value:.0f}"

    def of_method(method, name):
        (row,) = report["cue_gains"].where(dataset=dataset, method=method, set=name).rows
        parts = row["gain"], row["from_content"]
        return " → ".join(map(gain_text, parts))

    rows = [[f"**{models}**: the baseline's AUROC", *map(of_baseline, sets)]]
    rows += [[f"gain of {NAMES[method]}", *(of_method(method, name) for name in sets)] for method in detectors(arms)]
    return rows


def cue_table(reports):
    rows = []
    for models, (study, dataset) in MODELS.items():
        rows += cue_rows(reports, models, "shipped" if study == "confirm" else study, dataset)
    return markdown(["models", "the other CIFAR", "textures", "places", "digits"], rows)


def gain_text(gain):
    """Return a gain in whole points, and in bold if its interval excludes zero."""
    points = round(100 * gain.value)
    text = f"{points:+d}" if points else "0"
    return f"**{text}**" if gain.sign else text


def changes_figure(reports):
    """Draw every method's change from its baseline, in detection and in three measures of the shift."""
    members = []
    places = []  # for each kind of model, the rows of its methods
    for models, (study, _) in MODELS.items():
        methods = detectors(STUDIES[study].arms) + nulls(STUDIES[study].arms)
        places.append(range(len(members), len(members) + len(methods)))
        members += [(models, method) for method in methods]

    def column(name, key, **where):
        tables = (table_of(reports, models, name).where(method=method, **where) for models, method in members)
        return [next(iter(table[key]), None) for table in tables]

    def panel(title, measure, series, ax, first_colour=0):
        labels = [NAMES[method] for _, method in members]
        draw_changes(labels, series, ax, title, f"change in {measure}", first_colour)
        for rows in places[1:]:
            ax.axhline(rows[0] - 0.5, color="0.7", linewidth=0.8)

    auroc = {"": column("claims", "effect", claim="Detects OOD better than ce")}
    share = {"": column("shares", "high_change", reading="log-odds")}
    controls = {reading: column("shares", "high_change", reading=reading) for reading in (CENTRED_LOGIT, COMMON_SCALE)}
    degrees = {label: column("whole_image", "change", game=game, reading=ALL_LOGITS) for game, label in GAMES.items()}
    figure = side_by_side(
        4.2,
        partial(panel, "Detection", "AUROC", auroc),
        partial(panel, "The papers' measure", "high share", share),
        partial(panel, "Corrected for the logits' size", "high share", controls, first_colour=1),
        partial(panel, "The whole image", "mean degree", degrees, first_colour=3),
    )
    figure.set_figwidth(10)
    first = figure.axes[0]
    first.yaxis.remove_overlapping_locs = False
    names = [models.replace(", ", "\n") for models in MODELS]
    first.set_yticks(list(map(mean, places)), names, minor=True, fontweight="bold")
    first.tick_params("y", which="minor", length=0, pad=75)
    return figure


def study_reports():
    return {name: study_report(study, finished_results(study, study.results), {}) for name, study in STUDIES.items()}


def findings_page(reports):
    templates = Environment(
        loader=FileSystemLoader(HERE), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["shown"] = cell_text
    templates.filters["points"] = lambda share: f"{100 * share:.1f}"
    templates.globals["hypotheses_table"] = partial(hypotheses_table, reports)
    templates.globals["cue_table"] = cue_table(reports)
    templates.globals["dosed"] = lambda method: reports["penalties"]["penalties"].where(method=method).rows[0]
    return templates.get_template("findings.md.jinja").render(reports)


def shipped_results(name):
    results = finished_results(STUDIES[name], STUDIES[name].results)
    return [result for result in results if result.cell.seed == 0 and result.cell.arm.label in SHIPPED[name]]


def zoo_path(result):
    return zoo.FOLDER / f"{result.cell.arm.method}.safetensors"


def measured_figures(result):
    model = result.sections["model"]
    detection = result.sections["detection"]
    # The digest is of the weights with their projector.
    facts = {"weights": model["weights"], "accuracy": detection["accuracy"], "score": model["score"]}
    return facts | detection["own"]["sets"]


def ship(result, workspace):
    model = result.sections["model"]
    path = workspace.folder(result.cell, result.cell.arm.training) / FILE_NAME
    if interact_ood.load_model(checkpoint=path).fingerprint() != model["weights"]:
        raise SystemExit(f"{path} is not the model whose result is recorded.")
    state = read_weights(path).state
    kept = {key: tensor for key, tensor in state.items() if not key.startswith("projector.")}
    description = read_description(path)
    description["without_projector"] = len(kept) < len(state)
    description["recipe"] = model["settings"]["training"]
    description["measured"] = measured_figures(result)
    zoo.FOLDER.mkdir(exist_ok=True)
    write_checkpoint(zoo_path(result), description, kept)


def renew_figures(result):
    """Give a shipped model the figures of its study, if that has measured it again."""
    path = zoo_path(result)
    description = read_description(path)
    figures = measured_figures(result)
    if description["measured"]["weights"] == figures["weights"] and description["measured"] != figures:
        write_checkpoint(path, description | {"measured": figures}, read_weights(path).state)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--zoo", nargs=2, metavar=("STUDY", "OUT"))
    parser.add_argument("--data-root", type=Path)
    arguments = parser.parse_args()
    if arguments.zoo:
        name, out = arguments.zoo
        if name not in SHIPPED:
            parser.error(f"choose a study from {', '.join(SHIPPED)}")
        workspace = Workspace(STUDIES[name], Path(out), arguments.data_root, False)
        for result in shipped_results(name):
            ship(result, workspace)
    for name in SHIPPED:
        for result in shipped_results(name):
            renew_figures(result)
    (HERE / "results" / "tables" / "shipped.md").write_text(shipped_table() + "\n", encoding="utf-8")
    reports = study_reports()
    (DOCS / "findings.md").write_text(findings_page(reports), encoding="utf-8")
    save_figure(changes_figure(reports), DOCS / "shift.png")


if __name__ == "__main__":
    main()
