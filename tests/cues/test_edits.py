"""The built-in cues and the matching, against closed forms in float64."""

import numpy as np
import pytest
from cue_helpers import scenes

from interact_ood import Cue
from interact_ood.attribution.cues import BUILT_IN
from interact_ood.attribution.cues.built_in import CUES
from interact_ood.attribution.cues.cue import edited, measured
from interact_ood.attribution.cues.edits import CueEdits
from interact_ood.attribution.cues.matching import matched_values, plan_edits
from interact_ood.attribution.cues.pixels import PixelSpace
from interact_ood.attribution.rows import rows_of_indices
from interact_ood.models.preprocessing import Preprocessing

UNCLIPPED = (-9.0, 9.0)
WEIGHTS = np.array([0.299, 0.587, 0.114])


def batch(count=8, seed=0, **options):
    return scenes(count, seed, **options).transpose(0, 3, 1, 2).astype(np.float32)


def test_the_means_and_spreads_are_those_of_their_definitions():
    pictures = scenes(5, 0, shape=(12, 20))
    grey = pictures @ WEIGHTS
    colour = pictures - grey[..., None]
    expected = {
        "brightness": grey.mean(axis=(1, 2)),
        "tint": colour.mean(axis=(1, 2))[:, [0, 2]],
        "contrast": grey.std(axis=(1, 2)),
        "saturation": np.sqrt(colour.var(axis=(1, 2)).mean(axis=1)),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(measured(CUES[name], batch(5, shape=(12, 20))), values, atol=1e-6)
    assert tuple(CUES) == BUILT_IN


@pytest.mark.parametrize("octave", range(5))
def test_a_wave_lies_in_its_own_octave(octave):
    length = 3 * 2**octave
    wave = 0.5 + 0.1 * np.cos(2 * np.pi * (np.arange(96) + 0.5) / length)
    images = np.broadcast_to(wave, (1, 3, 24, 96)).astype(np.float32)
    np.testing.assert_allclose(measured(CUES["sharpness"], images)[0], np.eye(5)[octave], atol=1e-3)


def test_white_noise_is_measured_at_its_true_size_beside_real_detail():
    values = measured(CUES["noise"], batch(30, shape=(48, 48), noise=0.05)).mean(axis=0)
    np.testing.assert_allclose(values, [0.05 * np.linalg.norm(WEIGHTS), 0.05], rtol=0.04)
    assert measured(CUES["noise"], batch(30, shape=(48, 48))).max() < CUES["noise"].tolerance


@pytest.mark.parametrize("name", ["brightness", "tint", "contrast", "saturation", "sharpness"])
@pytest.mark.parametrize("shape", [(32, 32), (24, 40)])
def test_an_edit_reaches_its_goal_and_leaves_the_other_means_and_spreads(name, shape):
    images = batch(shape=shape)
    wanted = measured(CUES[name], batch(seed=1, shape=shape, blur=0.2, contrast=0.5, colour=0.5, cast=0.1))
    after = edited(CUES[name], images, wanted, UNCLIPPED)
    np.testing.assert_allclose(measured(CUES[name], after), wanted, atol=0.02 if name == "sharpness" else 1e-6)
    for other in {"brightness", "tint", "contrast", "saturation"} - {name}:
        np.testing.assert_allclose(measured(CUES[other], after), measured(CUES[other], images), atol=1e-6)


@pytest.mark.parametrize("channels", [1, 3])
def test_noise_is_added_up_to_its_goal_and_depends_on_the_image_alone(channels):
    images = batch(20, shape=(48, 48))[:, :channels]
    wanted = np.tile([0.03, 0.05 if channels == 3 else 0], (20, 1))
    after = edited(CUES["noise"], images, wanted, UNCLIPPED)
    np.testing.assert_allclose(measured(CUES["noise"], after).mean(axis=0), wanted[0], rtol=0.04)
    np.testing.assert_allclose(edited(CUES["noise"], images[3:5], wanted[:2], UNCLIPPED), after[3:5], atol=1e-6)


def test_a_shift_that_clips_is_repeated_until_it_arrives():
    images = np.zeros((1, 3, 16, 16), np.float32)
    images[:, :, :3] = 1
    after = edited(CUES["brightness"], images, np.array([0.6]), (0, 1))
    assert after.max() == 1 and after.mean() == pytest.approx(0.6, abs=1e-3)


@pytest.mark.parametrize(
    ("toward", "of_inside", "of_outside"),
    [
        ("id", [1.5, 4.5, 3.25], [4.5, 1.5, 3.25]),  # halfway, since the means differ by chance
        ("lower", [None, 4, None], [None, 1, 3]),
        ("higher", [2, None, 3.5], [5, None, None]),
        ("narrower", [1.75, 3.75, 3.25], [3.75, 1.75, 3.25]),
    ],
)
def test_each_image_keeps_its_rank(toward, of_inside, of_outside):
    values = np.array([1, 5, 3, 4, 2, 3.5, np.nan])
    wanted = matched_values(Cue("any", abs, abs, toward), values, np.arange(7) < 3)
    np.testing.assert_array_equal(wanted, np.array([*of_inside, *of_outside, None], float))


@pytest.mark.parametrize(
    ("toward", "expected"), [("id", [None, None, None, 5, 1, 3]), ("narrower", [1.5, 3.5, None, 3.5, 1.5, 3])]
)
def test_a_clear_gap_is_closed_at_the_id_sets_value(toward, expected):
    values = np.array([1, 5, 3, 104, 102, 103.5])
    wanted = matched_values(Cue("any", abs, abs, toward), values, np.arange(6) < 3)
    np.testing.assert_array_equal(wanted, np.array(expected, float))


def test_sides_of_different_sizes_meet_at_their_quantiles():
    values = np.array([0, 10, 20, 30, 1100, 1200.0])
    wanted = matched_values(Cue("any", abs, abs, "id"), values, np.arange(6) < 4)
    np.testing.assert_allclose(wanted[4:], [5, 25])


def test_every_coalition_is_its_absent_cues_matched_in_turn():
    """The plan and the sharing of versions, against the definition applied to the whole group."""
    images = np.concatenate([batch(5), batch(4, 1, contrast=0.6, cast=0.05, blur=0.5, noise=0.04)])
    is_id = np.arange(9) < 5
    cues = list(CUES.values())
    plans = plan_edits(cues, images, is_id, (0, 1))
    space = PixelSpace(Preprocessing(16, 16, (0, 0, 0), (1, 1, 1)))
    edits = [CueEdits(image, cues, [plan[row] for plan in plans], (0, 1), space) for row, image in enumerate(images)]
    for present in rows_of_indices(np.arange(64), 6):
        expected = images.copy()
        for cue in (cue for cue, is_present in zip(cues, present, strict=True) if not is_present):
            wanted = matched_values(cue, measured(cue, expected), is_id)
            moved = ~np.isnan(wanted.reshape(9, -1)[:, 0])
            if moved.any():
                expected[moved] = edited(cue, expected[moved], wanted[moved], (0, 1))
        found = np.concatenate([of_image.inputs(present[None]) for of_image in edits])
        np.testing.assert_allclose(found, expected, atol=8e-3)  # edits within a tolerance of each other are shared
    assert sum(len(of_image.versions) for of_image in edits) < 9 * 64 / 2
