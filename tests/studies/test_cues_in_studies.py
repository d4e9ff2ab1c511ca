"""A study measures cues as the command does."""

import numpy as np
import pytest
from cue_helpers import cues, photos
from study_helpers import study

import interact_ood
from interact_ood.studies import measure

FILE = """
models = ["resnet8"]
data.own = {dataset = "id.npz", far = "dull.npy", explain = []}
attribute = {players = 5, id_images = 2, stability_images = 0}
methods.ce.checkpoint = "zoo:ce"
methods.oe.checkpoint = "zoo:oe"
"""
CUES = 'cues = {images = 30, score = "energy"}'


def test_cues_are_added_to_a_recorded_study_and_are_those_of_the_command(no_pages, monkeypatch):
    np.savez("id.npz", images=photos(40, 0, (32, 32)), labels=np.arange(40) % 10)
    np.save("dull.npy", photos(29, 1, (32, 32), contrast=0.4))
    with pytest.raises(interact_ood.InputError, match="at least 30"):
        study(FILE + CUES)
    np.save("dull.npy", photos(32, 1, (32, 32), contrast=0.4))
    assert not study(FILE)["cues"].rows
    assert study(FILE + CUES, dry_run=True)["plan"]["work"] == ["cues", "cues"]
    report = study(FILE + CUES)

    models = [interact_ood.load_model(f"zoo:{name}") for name in ("ce", "oe")]
    sets = [interact_ood.load_dataset(name) for name in ("id.npz", "dull.npy")]
    direct = cues(models, *sets, score="energy", limit=30)
    for ours, theirs, key in (("cues", "cues", "effect"), ("cue_gains", "gains", "from_content")):
        for found, expected in zip(report[ours][key], direct[theirs][key], strict=True):
            assert (found.value, found.low) == pytest.approx((expected.value, expected.low), abs=1e-3)

    monkeypatch.setattr(measure, "measure_cues", None)
    assert study(FILE + CUES, report_only=True)["cue_gains"].rows == report["cue_gains"].rows
    assert study(FILE + CUES, dry_run=True).facts["recorded"] == 2


def test_a_model_whose_own_score_is_fitted_is_compared_with_the_others(no_pages):
    labels = np.arange(60) % 10
    training, test = (photos(60, seed, (32, 32)) for seed in (0, 1))
    np.savez("id.npz", x_train=training, y_train=labels, x_test=test, y_test=labels)
    np.save("dull.npy", photos(30, 2, (32, 32), contrast=0.4))
    report = study(FILE.replace("oe", "spectral-labeled") + "cues.images = 30")
    assert report["cue_gains"]["method"] == ["spectral-labeled"]
