"""A study that runs in seconds, and made-up results with planted effects."""

from pathlib import Path

import numpy as np

import interact_ood
from interact_ood.studies import measure, measure_detection, measure_games
from interact_ood.studies.report.evidence import evidence_by_group
from interact_ood.studies.results import Result

READINGS = ("log-odds", "centred logit", "common scale", "additive fit")
SMALL = """
models = ["resnet8"]
[data.own]
dataset = "id.npz"
near = "near.npy"
far = ["far.npy"]
[starts.first]
epochs = 1
[training]
start = "first"
epochs = 1
[attribute]
players = 5
id_images = 4
ood_images = 2
stability_images = 2
[methods.ce]
[methods.t2fnorm]
"""
FILE = """
seeds = [0, 1, 2]
models = ["resnet8"]
data.set = {near = "a", far = "b"}
attribute.players = 8
methods = {ce = {}, oe = {}, low-order = {}, high-order = {}, spectral-unlabeled = {}, spectral-labeled = {}}
"""


def made_up(
    cell, auroc=0.8, tilt=0.0, control_tilt=None, near=1.2, far=3.0, probes=(0.6, 0.9), other_grid=0.0, gap=0.0
):
    """`tilt` moves strength to high orders; `near` and `far` scale the OOD strengths; `gap` parts the sets' AUROCs."""
    rng = np.random.default_rng([cell.seed, *cell.arm.label.encode()])

    def strengths(scale=1.0, extra=0.0):
        tilts = {name: tilt if name == "log-odds" or control_tilt is None else control_tilt for name in READINGS}
        noise = rng.lognormal(0, 0.05, (30, 8))
        return {name: scale * noise * np.exp((value + extra) * np.linspace(-1, 1, 8)) for name, value in tilts.items()}

    def metrics(near, far):
        kinds = {"near": near, "far": far, "all": (near + far) / 2}
        draws = {kind: value + rng.normal(0, 0.001, 50) for kind, value in kinds.items()}
        return {"images": 1000, "auroc": draws, "sets": {"a": {"auroc": near}, "b": {"auroc": far}}}

    probed = metrics(*probes)
    sections = {
        "model": {"trained_as": {"outliers": "some" if cell.arm.method == "oe" else None}},
        "detection": {"own": metrics(auroc - gap, auroc + gap), "energy": metrics(auroc, auroc)},
        "probes": {"same set": probed, "knn": probed},
        "profile of ID": {"strengths": strengths(), "misclassified": []},
        "profile of a": {"strengths": strengths(near)},
        "profile of b": {"strengths": strengths(far)},
        "stability": {"players": strengths(), "grid": strengths(extra=other_grid)},
    }
    return Result(cell, {name: section | {"data": "made up"} for name, section in sections.items()})


def study(text=SMALL, out="out", **options):
    Path("study.toml").write_text(text)
    return interact_ood.study("study.toml", out, progress=False, device="cpu", **options)


def evidence_of(definition, results):
    (evidence,) = evidence_by_group(definition, results)
    return evidence


def watch(monkeypatch, *names):
    """Return a list that gets the name of each of these functions whenever a study calls it."""
    modules = {"train": measure, "score_sets": measure_detection, "attribute": measure_games}
    calls = []

    def watched(name, original):
        def call(*arguments, **options):
            calls.append(name)
            return original(*arguments, **options)

        return call

    for name in names:
        monkeypatch.setattr(modules[name], name, watched(name, getattr(modules[name], name)))
    return calls
