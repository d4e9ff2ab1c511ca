import matplotlib
import numpy as np
from helpers import fake_run, random_logits
from shapiq.game_theory.moebius_converter import MoebiusConverter


def test_shapiqs_converters_and_plots_take_the_export():
    matplotlib.use("agg")
    result = fake_run("run.h5", random_logits(0, 1, n_players=5))[0]
    exported = result.to_shapiq()
    assert (exported[()], exported[(0, 3)]) == (result.values[0], result.dividends[0b1001])
    shapley = MoebiusConverter(exported)("SV", 1)
    np.testing.assert_allclose([shapley[(player,)] for player in range(5)], result.shapley_values())
    for draw in (exported.plot_upset, exported.plot_stacked_bar, exported.plot_si_graph, shapley.plot_waterfall):
        assert draw(show=False) is not None
    matplotlib.pyplot.close("all")
