import numpy as np
import pytest

from interact_ood import Grid, InputError, LabelMap
from interact_ood.games.masking import parse_baseline
from interact_ood.games.players import require_exact_size


def cells(grid, key=""):
    return set(np.flatnonzero(grid.player_map(grid.size, grid.size, key) >= 0).tolist())


def test_the_default_draws_twelve_patches_evenly_from_the_central_six_by_six():
    maps = np.array([Grid().player_map(32, 32, str(key)) for key in range(600)])
    assert all(np.bincount(players[players >= 0]).tolist() == [16] * 12 for players in maps)
    chance = (maps >= 0).mean(axis=0)
    assert chance.sum() == pytest.approx(chance[4:28, 4:28].sum())
    np.testing.assert_allclose(chance[4:28, 4:28], 1 / 3, atol=0.07)


def test_the_draw_is_the_same_in_every_version():
    assert sorted(cells(Grid())) == [9, 13, 20, 21, 25, 27, 33, 35, 41, 42, 43, 53]


def test_a_four_by_four_grid_draws_from_all_cells():
    assert set().union(*(cells(Grid(4, seed=seed)) for seed in range(10))) == set(range(16))


def test_players_scale_with_the_input():
    small, large = Grid().player_map(32, 32, "a"), Grid().player_map(224, 224, "a")
    np.testing.assert_array_equal(small.repeat(7, axis=0).repeat(7, axis=1), large)


def test_seed_and_image_decide_the_draw_unless_it_is_shared():
    assert cells(Grid(), "a") != cells(Grid(), "b") != cells(Grid(seed=1), "b")
    assert cells(Grid(shared=True), "a") == cells(Grid(shared=True), "b")
    assert cells(Grid(count=5), "a") < cells(Grid(), "a")


def test_cells_of_a_grid_that_does_not_divide_the_image_differ_by_a_pixel():
    players = Grid(3).player_map(10, 11)
    assert np.bincount(players[0]).tolist() == [4, 4, 3]
    assert np.bincount(players[:, 0] // 3).tolist() == [4, 3, 3]


def test_listed_patches_keep_their_order():
    assert Grid(2, patches=[(1, 0), (0, 1)]).player_map(2, 2).tolist() == [[-1, 1], [0, -1]]


def test_label_ids_in_ascending_order_are_the_players():
    assert LabelMap([[7.0, -1], [3, 900]]).player_map(2, 2).tolist() == [[1, -1], [0, 2]]
    assert LabelMap([[0, 5], [0, 2]], background=0).player_map(2, 2).tolist() == [[-1, 1], [-1, 0]]
    assert (LabelMap(np.arange(100).reshape(10, 10), 6).player_map(10, 10) >= 0).sum() == 6


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: require_exact_size(Grid(count=21).n_players), "2,097,152 forward passes"),
        (lambda: Grid(count=0), "at least one"),
        (lambda: Grid(3, 10), "from 3x3 cells"),
        (lambda: Grid(patches=[(0, 8)]), "off the grid"),
        (lambda: Grid(patches=[(1, 1), (1, 1)]), "twice"),
        (lambda: Grid(count=3, patches=[(1, 1)]), "3 players are asked for"),
        (lambda: Grid(16).player_map(8, 8), "finer"),
        (lambda: LabelMap([[0.5, 1]]), "whole numbers"),
        (lambda: LabelMap([[-1, -1]]), "at least one"),
        (lambda: LabelMap([[-2, 1]]), "id -2"),
        (lambda: require_exact_size(LabelMap(np.arange(25).reshape(5, 5)).n_players), "25 players"),
        (lambda: LabelMap([[0, 1]]).player_map(2, 2), r"\(1, 2\)"),
        (lambda: parse_baseline("0.5,0.5,0.5"), "whole numbers from 0 to 255"),
        (lambda: parse_baseline("blurry"), "not 'blur' or a colour"),
    ],
)
def test_bad_games_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize("colour", ["255, 0,0", "#ff0000", "red", (255, 0, 0)])
def test_colours_can_be_spelt_several_ways(colour):
    assert parse_baseline(colour) == (255, 0, 0)
