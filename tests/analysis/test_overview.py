from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import small_run
from matplotlib.figure import Figure
from PIL import Image

import interact_ood


def test_the_curves_are_the_strength_and_the_noise_floor(model, images):
    run = small_run(model, images, limit=3)
    strength, floor = interact_ood.plot_orders(run, Figure().add_subplot()).lines
    np.testing.assert_array_equal(strength.get_xydata(), np.c_[1:5, run.order_strength()[1:]])
    np.testing.assert_array_equal(floor.get_ydata(), run.noise_floor()[1:])


def test_a_coalition_shows_just_its_players_in_colour(model, images):
    result = small_run(model, images, limit=1)[0]
    axes = interact_ood.plot_coalitions(result, list(Figure().subplots(1, 4)))
    for ax, (players, _) in zip(axes[1:], result.strongest(3), strict=True):
        coloured = np.ptp(np.asarray(ax.images[0].get_array()), axis=2) > 0
        np.testing.assert_array_equal(coloured, np.isin(result.players, players))


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_users_names_stay_text_in_every_format(suffix, magic, model, images):
    name = "_$x_{1$ <b>"
    Image.fromarray(images[0]).save(f"{name}.png")
    runs = [small_run(model, interact_ood.load_images(f"{name}.png"), out) for out in (f"{name}.h5", "b.h5")]
    figure = interact_ood.plot(runs, f"figure.{suffix}")
    assert Path(f"figure.{suffix}").read_bytes().startswith(magic)
    assert figure.axes[0].get_legend().texts[0].get_text() == r"_\$x_{1\$ <b>"


@pytest.mark.filterwarnings("error")
def test_a_constant_model_gets_a_statement():
    result = interact_ood.explain(lambda x: torch.ones(len(x), 2), torch.zeros(3, 8, 8))
    figure = interact_ood.plot(result, "figure.png")
    assert "No interactions" in figure.axes[0].texts[0].get_text()
