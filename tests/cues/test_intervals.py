"""Coverage, over many trials. An image is only its cues here, so that a trial takes milliseconds."""

import numpy as np
import pytest
from scipy.special import ndtr

from interact_ood import Cue
from interact_ood.analysis.cues.games import auroc_game, flagged_game
from interact_ood.analysis.cues.gaps import Gap
from interact_ood.analysis.cues.split import CONTENT, Split
from interact_ood.attribution.cues.matching import matched_values
from interact_ood.attribution.cues.pairs import group_count
from interact_ood.attribution.cues.run import SetGames
from interact_ood.attribution.rows import rows_of_indices

DIRECTIONS = ("id", "lower", "narrower")
TRIALS = 200


def trial(rng, sizes, shift, cost_of_edits=0):
    """The score is the sum of three standard normal cues and of content. The second set's first cue is shifted."""
    is_id = np.arange(sum(sizes)) < sizes[0]
    group = np.concatenate([np.arange(size) % group_count(min(sizes)) for size in sizes])
    given = rng.standard_normal((len(is_id), 3))
    given[~is_id, 0] -= shift
    matched = given.copy()
    for number in np.unique(group):
        rows = group == number
        for player, toward in enumerate(DIRECTIONS):
            wanted = matched_values(Cue("any", abs, abs, toward), given[rows, player], is_id[rows])
            matched[rows, player] = np.where(np.isnan(wanted), given[rows, player], wanted)
    present = rows_of_indices(np.arange(8), 3)
    values = given @ present.T + matched @ ~present.T + rng.standard_normal((len(is_id), 1))
    values -= cost_of_edits * np.abs(matched - given) @ ~present.T
    return SetGames("second", np.array([]), is_id, group, values, [])


def split_of(rows, sizes):
    return Split(rows[None], dict.fromkeys(DIRECTIONS, Gap(1, 0)), min(sizes))


@pytest.mark.parametrize(
    ("sizes", "game"),
    [((30, 30), auroc_game), ((200, 45), auroc_game), ((100, 100), lambda games: flagged_game(games, -3.3))],
)
def test_two_samples_of_one_set_seldom_name_a_cue(sizes, game):
    rng = np.random.default_rng(0)
    splits = [split_of(game(trial(rng, sizes, 0)), sizes) for _ in range(TRIALS)]
    named = np.mean([any(map(split.is_named, DIRECTIONS)) for split in splits])
    covered = np.mean([[split.estimate(cue).sign == 0 for cue in DIRECTIONS] for split in splits], axis=0)
    print(f"{sizes}: named {named:.1%}, covered {covered}")
    assert named <= 0.085 and covered.min() >= 0.91  # 5% and 95%, with room for the chance in 200 trials


def test_a_score_that_any_edit_lowers_gives_no_cue_an_effect_between_two_samples_of_one_set():
    rng = np.random.default_rng(2)
    splits = [split_of(auroc_game(trial(rng, (200, 200), 0, cost_of_edits=1)), (200, 200)) for _ in range(100)]
    for cue in DIRECTIONS:
        effects = [split.estimate(cue) for split in splits]
        assert abs(np.mean([effect.value for effect in effects])) < 0.005, cue  # -0.05 if only one side is edited
        assert np.mean([effect.sign == 0 for effect in effects]) >= 0.88, cue


def test_a_true_effect_is_covered():
    rng = np.random.default_rng(1)
    splits = [split_of(auroc_game(trial(rng, (200, 200), 1.5)), (200, 200)) for _ in range(TRIALS)]
    truth = ndtr(1.5 / np.sqrt(8)) - 0.5
    effects = [split.estimate("id") for split in splits]
    contents = [split.estimate(CONTENT) for split in splits]
    assert 0.9 <= np.mean([effect.low <= truth <= effect.high for effect in effects]) <= 0.99
    assert 0.9 <= np.mean([content.low <= 0.5 <= content.high for content in contents]) <= 0.99
