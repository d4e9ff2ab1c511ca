import numpy as np
import pytest
from helpers import small_run

from interact_ood import Grid, InputError, load_images, stability
from interact_ood.analysis.stability.variations import untrained_copy


def test_similarities_equal_those_of_runs_made_one_by_one(model, images):
    before = model.fingerprint()
    report = stability(model, images, limit=4, draws=2, players=Grid(count=4), progress=False)

    def strengths(seeds, size=8, network=model, **options):
        runs = [small_run(network, images, None, Grid(size, 4, seed=seed), limit=4, **options) for seed in seeds]
        return np.array([run.column("order_strength")[:, 1:] for run in runs])

    reference = strengths([0, 2])
    pairs = {
        "players": (reference, strengths([1, 3])),
        "grid": (reference, strengths([0, 2], 4)),
        "baseline": (reference, strengths([0, 2], baseline="blur")),
        "background": (reference, strengths([0, 2], background="mask")),
        "untrained": (reference, strengths([0, 2], network=untrained_copy(model, 0))),
        "image": (reference[:, ::2], reference[:, 1::2]),
    }
    for row in report["similarity"].rows:
        raw = np.array(pairs.pop(row["variation"]))
        for key, both in (("strength", raw), ("share", raw / raw.sum(axis=-1, keepdims=True))):
            assert row[key].value == pytest.approx((both.min(axis=0).sum(-1) / both.max(axis=0).sum(-1)).mean())
            assert row[key].low < row[key].value < row[key].high
    assert not pairs
    assert model.fingerprint() == before != untrained_copy(model, 0).fingerprint()


@pytest.mark.filterwarnings("error")
def test_one_image_and_one_draw_give_figures_without_intervals(model):
    report = stability(model, load_images(), draws=1, players=Grid(count=3), progress=False)
    assert "image" not in report["similarity"]["variation"]
    assert all(found.low is None for found in report["similarity"]["strength"])
    report.save("figure.png")


def test_fixed_players_cannot_be_redrawn(model, images):
    with pytest.raises(InputError, match="listed patches"):
        stability(model, images, players=Grid(patches=[(1, 1)]))


@pytest.mark.parametrize(("players", "options"), [(3, {}), ("all", {"budget": 64})])
def test_players_are_given_as_for_attribute(model, images, players, options):
    options = options | {"limit": 1, "draws": 1, "progress": False}
    by_count = stability(model, images, players=players, **options)
    by_grid = stability(model, images, players=Grid(count=players), **options)
    assert by_count.to_dict() == by_grid.to_dict()
    assert by_count.facts["n_players"] == (64 if players == "all" else players)


@pytest.mark.parametrize(
    ("players", "changes"),
    [(Grid(2, 4), ["grid", "baseline"]), (Grid(4, 4, margin=1), ["grid", "baseline", "background"])],
)
def test_the_same_game_again_is_no_change_that_a_profile_survives(model, images, players, changes):
    report = stability(model, images, limit=2, draws=1, players=players, progress=False)
    assert report["similarity"]["variation"] == [*changes, "untrained", "image"]
    assert all(similarity.value < 1 for similarity in report["similarity"]["strength"])
    report.save("figure.png", details=True)
