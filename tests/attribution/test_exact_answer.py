"""What `attribute` says of one image's exact game, on games whose answer is known."""

import numpy as np
import pytest
import torch
from PIL import Image

import interact_ood
from interact_ood.attribution.exact_answer import exact_game_sentences


def sentences(function, reward="logit"):
    """`function` takes the three players, each 1 if it is shown and 0 if not, and gives the first of two logits."""

    def model(images):
        logit = function(*images.flatten(1).T)
        return torch.stack([logit, torch.zeros_like(logit)], dim=1)

    players = np.array([[0, 1, 2]])
    result = interact_ood.explain(model, torch.ones(1, 1, 3), players=players, reward=reward, target=0, baseline=0)
    return exact_game_sentences(result, "patches")


def test_the_leading_patch_and_pair_come_with_their_sizes_and_sides():
    whole, patch, pair = sentences(lambda a, b, c: 1 + a - 2 * b - 3 * b * c)
    assert "3 patches in all 8 combinations" in whole and whole.endswith("goes from 1 to -3.")
    assert patch.startswith("Patch 1 matters most: showing it lowers the logit by 3.5 ")
    assert "patches 1 and 2" in pair and pair.endswith("add 3 less than one by one.")


def test_patches_that_only_add_up_have_no_leading_pair():
    _, patch = sentences(lambda a, b, c: a + 4 * b + 2 * c)
    assert patch.startswith("Patch 1 matters most: showing it raises the logit by 4 ")


def test_a_tie_names_no_patch():
    assert sentences(lambda a, b, c: 2 * a + 2 * b + c)[1] == "2 patches matter equally, and more than any other."


def test_a_constant_reward_names_nothing():
    assert len(sentences(lambda a, b, c: 0 * a + 1)) == 1


@pytest.mark.parametrize(
    ("first", "last", "text"),
    [(0, np.log(3), "is 50% with none of them and 75% with all"), (800, -800, "from under 1% to over 99%")],
)
def test_log_odds_are_also_given_as_probabilities(first, last, text):
    assert text in sentences(lambda a, b, c: first + (last - first) * a, "log-odds")[0]


def test_the_next_step_that_one_image_suggests_works(cli, images):
    Image.fromarray(images[0]).save("one.png")
    command = ["attribute", "--model", "zoo:ce", "--image", "one.png", "--grid", 4, "--players", 3]
    assert "run this with --players all" in cli(*command).stdout
    assert "Next" not in cli(*command, "--players", "all", "--budget", 64).stdout
    assert "Next" not in cli(*command, "--out", "named.h5").stdout
