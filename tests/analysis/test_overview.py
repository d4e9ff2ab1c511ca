from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import fake_run, random_logits, small_run
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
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
    assert r"_\$x_{1\$ <b>" in [text.get_text() for text in figure.legends[0].texts]


@pytest.mark.filterwarnings("error")
def test_a_constant_model_gets_a_statement():
    result = interact_ood.explain(lambda x: torch.full((len(x), 2), 3.0), torch.zeros(3, 8, 8))
    figure = interact_ood.plot(result, "figure.png")
    assert any("No interactions" in text.get_text() for text in figure.findobj(Text))


def test_the_noise_floor_does_not_squeeze_a_profile(model, images):
    run = small_run(model, images, limit=1)
    ax = interact_ood.plot_orders(run, Figure().add_subplot())
    assert 100 * run.noise_floor().max() < run.order_strength()[1:].min() < 2 * ax.get_ylim()[0]
    assert ax.get_legend().texts[0].get_text() == f"noise floor: at most {run.noise_floor().max():.1e}"


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_what_a_figure_was_made_from_is_in_its_metadata_and_not_drawn(suffix, model, images):
    figure = interact_ood.plot(small_run(model, images, limit=1), f"figure.{suffix}")
    assert b"32x32 input" in Path(f"figure.{suffix}").read_bytes()
    assert not any("32x32" in text.get_text() for text in figure.findobj(Text))


def test_a_comparison_has_one_key_and_one_level_within_a_column():
    runs = {name: fake_run(f"{name}.h5", random_logits(seed)) for seed, name in enumerate("abc")}
    figure = interact_ood.plot(interact_ood.compare(runs))
    assert [text.get_text() for key in figure.findobj(Legend) for text in key.texts] == ["a", "b", "c"]
    assert sum("intervals" in text.get_text() for text in figure.findobj(Text)) == 1 and figure.get_figwidth() <= 6


def test_ood_draws_each_sets_own_profile():
    inside, near, far = (
        fake_run(f"{name}.h5", random_logits(0, rough=rough), weights="w", source=name)
        for name, rough in (("id", 0.1), ("near", 0.3), ("far", 1))
    )
    figure = interact_ood.plot(interact_ood.compare_ood(inside, near=near, far=far))
    (profiles,) = (ax for ax in figure.axes if ax.get_ylabel() == "interaction strength")
    for line, run in zip(profiles.lines, (inside, near, far), strict=True):
        strengths = [one.with_reward("log-odds", one.predicted).order_strength()[1:] for one in run]
        np.testing.assert_allclose(line.get_ydata(), np.mean(strengths, axis=0))


def test_the_toy_example_has_three_panels_and_the_rest_on_request():
    report = interact_ood.spectral_toy()
    assert len(interact_ood.plot(report).axes) == 3
    assert all(ax.has_data() for ax in report.plot(Figure().subplots(15)))
