"""Several processes, killed ones, and file systems without locks."""

import errno
import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import small_run, torchrun

import interact_ood
from interact_ood import InputError, open_run
from interact_ood.attribution.job import Job
from interact_ood.support.locks import sole_writer


def assert_same_run(path, expected):
    (columns,) = open_run(path).blocks()
    (wanted,) = expected.blocks()
    for name in wanted.keys() - {"seconds"}:
        np.testing.assert_array_equal(columns[name], wanted[name], name)
    assert not Path(f"{path}.parts").exists()


@pytest.fixture
def whole(model, images):
    return small_run(model, images, "whole.h5", limit=7, players=5)


def test_shards_in_any_order_give_the_single_run_and_the_last_merges(model, images, whole):
    first, second = (small_run(model, images, limit=7, players=5, shard=(index, 3)) for index in (2, 0))
    assert [(run.computed, len(run), run.pending) for run in (first, second)] == [(2, 2, 5), (3, 5, 2)]
    assert interact_ood.compare("whole.h5", "run.h5").facts["n_images"] == 5
    interact_ood.plot(open_run("run.h5"), "unfinished.png")
    assert small_run(model, images, limit=7, players=5, shard=(1, 3)).pending == 0
    assert_same_run("run.h5", whole)


def test_a_job_restarts_with_another_number_of_workers(model, images, whole):
    assert small_run(model, images, limit=7, players=5, shard=(1, 4)).computed == 2
    assert sum(small_run(model, images, limit=7, players=5, shard=(index, 2)).computed for index in (1, 0)) == 5
    assert_same_run("run.h5", whole)


def test_shards_on_separate_disks_are_merged(model, images, whole, cli):
    for index in range(2):
        small_run(model, images, f"host{index}/run.h5", limit=7, players=5, shard=(index, 2))
    assert "7 images" in cli("merge", "host1/run.h5", "host0/run.h5.parts", "--out", "run.h5").stdout
    assert_same_run("run.h5", whole)
    assert len(open_run("host0/run.h5")) == 4
    shutil.copytree("host1/run.h5.parts", "host0/run.h5.parts", dirs_exist_ok=True)
    assert_same_run(interact_ood.merge("host0/run.h5"), whole)


@pytest.mark.parametrize(("change", "named"), [({"players": 4}, "count"), ({"reward": "energy"}, "reward")])
def test_other_work_is_neither_merged_nor_joined(change, named, model, images, whole):
    options = {"limit": 2, "players": 5} | change
    small_run(model, images, "other.h5", **options)
    before = whole.path.read_bytes()
    with pytest.raises(InputError, match=named):
        interact_ood.merge(["whole.h5", "other.h5"])
    with pytest.raises(InputError, match=named):
        small_run(model, images, "whole.h5", shard=(0, 2), **options)
    assert whole.path.read_bytes() == before


def test_other_work_that_began_meanwhile_is_noticed(model, images, monkeypatch):
    solve = Job.solve

    def overtaken(job, *args):
        monkeypatch.setattr(Job, "solve", solve)
        small_run(model, images, limit=2, players=3, shard=(1, 2))
        return solve(job, *args)

    monkeypatch.setattr(Job, "solve", overtaken)
    with pytest.raises(InputError, match="holds other work"):
        small_run(model, images, limit=2, shard=(0, 2))
    assert open_run("run.h5")[0].n_players == 3


def test_a_shard_may_be_empty_but_must_exist(checkpoint, images, cli):
    arguments = "attribute", "--checkpoint", checkpoint, "--dataset", "set.npz", "--limit", 1, "--players", 3, "--shard"
    assert json.loads(cli(*arguments, "2/3", "--json").stdout)["pending"] == 1
    assert "0/N to N-1/N" in cli(*arguments, "3/3", code=1).stderr


def test_torchrun_finishes_what_a_dead_job_left(checkpoint, model, images, whole):
    small_run(model, images, limit=7, players=5, shard=(0, 3))
    arguments = ["--checkpoint", checkpoint, "--dataset", "set.npz", "--limit", 7, "--players", 5, "--out", "run.h5"]
    summary = json.loads(torchrun("-m", "interact_ood_cli", "attribute", *arguments, "--json"))
    assert summary["computed"] == 4
    run = open_run("run.h5")
    assert run.keys == whole.keys
    np.testing.assert_array_equal(run.column("players"), whole.column("players"))
    assert np.abs(run.column("values") - whole.column("values")).max() <= 10 * whole.noise_floor()[0]


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_without_locks_runs_work_a_second_writer_is_refused_and_a_dead_one_is_no_obstacle(
    code, model, images, monkeypatch
):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with sole_writer(Path("run.h5")), pytest.raises(InputError, match="Another process"):
        small_run(model, images, limit=1)
    dying = (
        "import fcntl, os, pathlib; from interact_ood.support.locks import sole_writer\n"
        f"def refuse(*_): raise OSError({code}, 'no locks')\n"
        "fcntl.flock = refuse\n"
        "with sole_writer(pathlib.Path('run.h5')): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", dying]).returncode == -9
    assert len(small_run(model, images, limit=2)) == 2


def test_random_kills_lose_nothing():
    script = Path(__file__).parents[2] / "experiments" / "kill_test.py"
    finished = subprocess.run([sys.executable, script, "--kills", "5"], capture_output=True, text=True, timeout=400)
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert all(counts["finished runs"] for counts in json.loads(finished.stdout).values())


def test_the_reward_cannot_change_under_a_running_shard(model, images, monkeypatch):
    solve = Job.solve
    solved = []

    def interrupted(job, *args):
        if solved:
            with pytest.raises(InputError, match="finished or merged"):
                small_run(model, images, limit=1, reward="energy")
            interact_ood.merge("run.h5")
            with pytest.warns(UserWarning, match="now holds the energy"):
                small_run(model, images, limit=1, reward="energy")
        solved.append(job)
        return solve(job, *args)

    monkeypatch.setattr(Job, "solve", interrupted)
    with pytest.raises(InputError, match="reward energy"):
        small_run(model, images, limit=4, shard=(0, 2))
    assert (open_run("run.h5").reward, len(open_run("run.h5"))) == ("energy", 1)


def test_sets_that_only_share_a_name_are_not_merged(model, images):
    for folder in "pq":
        Path(folder).mkdir()
        np.save(f"{folder}/test.npy", np.full((1, 32, 32, 3), ord(folder), "u1"))
        small_run(model, interact_ood.load_dataset(f"{folder}/test.npy"), f"{folder}.h5")
    with pytest.raises(InputError, match=r"cannot be merged.*set"):
        interact_ood.merge(["p.h5", "q.h5"])


def test_a_link_to_a_run_stays_a_link(model, images):
    small_run(model, images, "scratch/run.h5", limit=1)
    Path("link.h5").symlink_to("scratch/run.h5")
    small_run(model, images, "link.h5", limit=3)
    assert Path("link.h5").is_symlink() and len(open_run("scratch/run.h5")) == 3
