"""The commands that make a detector and ask it about images."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import interact_ood
from interact_ood.detection import SCORES
from interact_ood.detection.detector import DEFAULT_FALSE_ALARMS
from interact_ood.support.safe_files import replacing
from interact_ood.support.text import printable, size_text

from . import options as shared
from .command import Command
from .inputs import dataset_from, model_from, pick, scores_from
from .options import option_with_default
from .output import echo_json, echo_report
from .value_types import PATH, POSITIVE_INT, ChoiceOrOwn

if TYPE_CHECKING:
    from interact_ood.detection.detector.checking import Check

_SOME_FLAGGED = 3  # the exit code
_LEGEND = "A higher score is more normal. The p-value is the share of normal images that score as low or lower."


@click.command(cls=Command)
@shared.model_options
@click.option(
    "--dataset", required=True, metavar="NAME|PATH", help="Normal (ID) images that the model was not trained on."
)
@click.option("--limit", type=POSITIVE_INT, metavar="K", help="Use only K of them, drawn at random.")
@shared.location_options
@option_with_default(
    "--false-alarms",
    DEFAULT_FALSE_ALARMS,
    "The share of new ID images that may be wrongly flagged. 0.05 is 5%.",
    metavar="A",
)
@click.option(
    "--score",
    type=ChoiceOrOwn(SCORES),
    help=f"The OOD score: {', '.join(SCORES)}, or your own.  [default: own, that of the model's training method, if "
    "the images have the model's classes, or else knn]",
)
@click.option(
    "--train-dataset",
    metavar="NAME|PATH",
    help="The images that a score such as knn is fitted on.  [default: --dataset's training split, or else half of it]",
)
@shared.train_limit_option
@click.option(
    "--k",
    type=int,
    help="The score knn is the distance to the k-th nearest training image.  [default: one for each 1,000 images, from "
    "1 to 50]",
)
@option_with_default("--seed", 0, "Fixes which images set the threshold, the draw of --limit, and untrained weights.")
@click.option(
    "--with-picture",
    is_flag=True,
    help="Also save one typical ID image, which why --baseline typical uses as the mask.",
)
@shared.engine_option
@click.option("--out", type=PATH, metavar="FILE", required=True, help="The file to save the detector in.")
@shared.json_option
@shared.verbose_option
def fit(out: Path, as_json: bool, verbose: bool, **options: Any) -> None:
    """Make a detector from normal images alone, and save it.

    A detector is a model, a score and a threshold. It flags an image whose score is below the threshold. The threshold
    is set on images that the score was not fitted on. So on average, it flags no more than the share --false-alarms of
    new images that are like yours.

    Example:
        interact-ood fit --model resnet18 --dataset good-parts --out parts.detector
    """
    from interact_ood.detection.detector.calibration import require_a_rate
    from interact_ood.detection.detector.fitting import chosen_score
    from interact_ood.detection.detector.saving import require_place_for_detector

    require_a_rate(options["false_alarms"])
    require_place_for_detector(out)
    with redirect_stdout(sys.stderr):  # the user's code may print
        images = dataset_from(options, options["dataset"], "test")
        model = model_from(options, images)
        name = options["score"] or str(chosen_score(None, model, images))
        (score,), training_images = scores_from(options, [name], [model], may_split=True)
        detector = interact_ood.fit_detector(
            model,
            images,
            score if options["score"] else None,
            training_images,
            **pick(options, "false_alarms", "k", "limit", "train_limit", "seed", "engine"),
        )
        path = detector.save(out, with_picture=options["with_picture"])
    report = detector.report()
    if as_json:
        echo_json(report.to_dict() | {"files": [str(path)]})
    else:
        echo_report(report, verbose, f"Wrote    {path} ({size_text(path.stat().st_size)})")


def _not_an_image(_context: click.Context, _parameter: click.Parameter, path: Path) -> Path:
    from interact_ood.datasets.columns import is_image_file

    if is_image_file(str(path)) or path.is_dir():
        raise click.UsageError(f"The detector that fit saved comes first, as in: check my.detector {path}")
    return path


@click.command(cls=Command)
@click.argument("detector", type=PATH, metavar="FILE", callback=_not_an_image)
@click.argument("images", type=PATH, nargs=-1, required=True, metavar="IMAGE_OR_FOLDER...")
@click.option("--files", metavar="PATTERN", multiple=True, help="Take only these images of a folder, as in '*.jpg'.")
@shared.bits_option
@click.option(
    "--model",
    metavar="MODULE:FUNCTION",
    help="If fit was given a model of your own, name it again: the file holds no code.",
)
@click.option("--score", metavar="FILE.py:NAME", help="If fit was given a score of your own, name it again.")
@shared.device_option
@shared.engine_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV in place of text.")
@click.option("--out", type=PATH, metavar="FILE", help="Write the verdicts to a .csv or .json file.")
@shared.json_option
def check(out: Path | None, as_json: bool, as_csv: bool, **options: Any) -> None:
    """Ask a saved detector which images are out of distribution.

    FILE is a detector that fit saved. Each image is accepted or flagged, and gets a score, which is higher the more
    normal it looks. Its p-value is the share of normal images that score as low or lower.

    The exit code is 0 if no image is flagged, and 3 if some are. An image that cannot be read is flagged.

    Example:
        interact-ood check parts.detector today/ extra.jpg
    """
    if as_json + as_csv + (out is not None) > 1:
        raise click.UsageError("Give only one of --json, --csv and --out.")
    if out is not None and out.suffix.lower() not in (".csv", ".json"):
        raise click.UsageError(f"Cannot tell what to write to {out}: end --out in .csv or .json.")
    from interact_ood.detection.detector.checking import Check

    stdout = sys.stdout
    with redirect_stdout(sys.stderr):  # the user's code may print
        detector = interact_ood.load_detector(options["detector"], **pick(options, "model", "score", "device"))
        verdicts = Check(detector, options["images"], **pick(options, "files", "bits", "engine"))
        if out is None:
            pieces = _as_json if as_json else _as_csv if as_csv else _as_text
            for piece in pieces(verdicts):
                click.echo(piece, stdout, nl=False)
        else:
            _write(verdicts, out)
    if as_csv:
        click.echo(_summary(verdicts), err=True)
    elif out is not None:
        click.echo(f"{_summary(verdicts)}\n\nWrote    {printable(str(out))}")
    if verdicts.facts()["n_flagged"]:
        sys.exit(_SOME_FLAGGED)


def _write(verdicts: "Check", out: Path) -> None:
    pieces = _as_json if out.suffix.lower() == ".json" else _as_csv
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out, shared=True) as stream:
        for piece in pieces(verdicts):
            stream.write(piece.encode(errors="replace"))


def _summary(verdicts: "Check", legend: Sequence[str] = ()) -> str:
    from interact_ood.reports.wording import Passage

    return Passage(verdicts.answer(), [], [*legend, *verdicts.cautions]).text()


def _as_text(verdicts: "Check") -> Iterator[str]:
    """The columns have fixed widths, since the first lines are printed before the last are known."""
    heading = f"{'verdict':<10}  {'score':>10}  {'p-value':>8}  image\n"
    for rows in verdicts:
        yield heading + "".join(f"{printable(_line(row))}\n" for row in rows)
        heading = ""
    legend = [_LEGEND] if verdicts.n_scored else []
    yield f"\n{_summary(verdicts, legend)}\n"


def _line(row: dict[str, Any]) -> str:
    if row["error"]:
        return f"{'UNREADABLE':<10}  {'-':>10}  {'-':>8}  {row['name']}  ({row['error']})"
    verdict = "FLAGGED" if row["flagged"] else "accepted"
    line = f"{verdict:<10}  {row['score']:>10.4g}  {row['p_value']:>8.3g}  {row['name']}"
    return line if row["predicted"] is None else f"{line}  (predicted: {row['predicted_name']})"


def _as_csv(verdicts: "Check") -> Iterator[str]:
    from interact_ood.reports.exports import csv_text

    for number, rows in enumerate(verdicts):
        text = csv_text(rows)
        _, _, without_heading = text.partition("\n")
        yield without_heading if number else text


def _as_json(verdicts: "Check") -> Iterator[str]:
    before = '{"kind": "check", "images": ['
    for rows in verdicts:
        yield before + ", ".join(json.dumps(row, allow_nan=False) for row in rows)
        before = ", "
    ending = verdicts.facts() | {"answer": verdicts.answer(), "notes": verdicts.cautions}
    yield f"], {json.dumps(ending, allow_nan=False).removeprefix('{')}\n"
