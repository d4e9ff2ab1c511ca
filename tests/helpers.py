import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import interact_ood

needs_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")


def settled(network, size, channels=3):
    """In evaluation mode, with BatchNorm layers that are no identities and keep activations in range."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
            if module.affine:
                nn.init.uniform_(module.weight, 0.5, 1.5)
                nn.init.normal_(module.bias, 0, 0.3)
    with torch.no_grad():
        network.train()(torch.randn(4, channels, *np.broadcast_to(size, 2)))
    return network.eval()


def literal_logits(network, image, players, baseline=0.0):
    """Every coalition's logits, one forward pass at a time, sharing no code with the engines."""
    rows = []
    for coalition in range(2 ** (players.max() + 1)):
        masked = image.clone()
        for player in range(players.max() + 1):
            if not coalition & (1 << player):
                masked[:, torch.as_tensor(players == player)] = baseline
        with torch.no_grad():
            rows.append(network(masked[None])[0])
    return torch.stack(rows).numpy()


def assert_same_logits(found, expected):
    assert np.abs(found - expected).max() <= 2e-5 * np.abs(expected).max()


def small_run(model, images, out="run.h5", players=4, **options):
    players = interact_ood.Grid(count=players) if isinstance(players, int) else players
    return interact_ood.attribute(model, images, out, players=players, progress=False, **options)


def sampled_run(model, images, out="run.h5", players=None, budget=64, **options):
    return small_run(model, images, out, players or interact_ood.Grid(4, "all"), budget=budget, **options)


def fake_run(
    path, logits, *, first=0, reward="log-odds", weights=None, source="set", labels=None, target=0, **settings
):
    """A stored run with the given (images, 2**n, classes) logits, as if a model had produced them."""
    from interact_ood.attribution.records import Record, to_columns
    from interact_ood.games.rewards import reward_values
    from interact_ood.store import Header, RunDescription, Work
    from interact_ood.store.file_writing import write_run_file
    from interact_ood.support.identity import ModelIdentity

    n_players, checks = logits.shape[1].bit_length() - 1, np.array([0])
    defaults = {"logit_function": "logits", "preprocessing": {"size": 4}, "players": {"count": n_players}}
    defaults |= {"baseline": [128] * 3, "background": "keep", "compact": False}
    work = Work(model="fake", identity=ModelIdentity(weights or str(path)), **defaults | settings)
    description = RunDescription(
        variant="made up",
        weights="none",
        assumptions={},
        classes=None,
        n_classes=max(2, logits.shape[2]),
        training=None,
        scoring_logits="",
        players="some players",
        n_players=n_players,
        dataset=source,
        source=source,
    )
    header = Header(work=work, reward=reward, class_rule="label", description=description)

    def row(index, game):
        explanation = interact_ood.Explanation(
            values=reward_values(game, reward, target),
            logits=None if settings.get("compact") else game,
            players=np.resize(np.arange(n_players, dtype=np.int8), (4, 4)),
            image=np.zeros((4, 4, 3), np.uint8),
            reward=reward,
            target=target,
            predicted=int(game[-1].argmax()),
            engine="dense",
            fallback="",
            check_coalitions=checks,
            check_logits=game[checks],
        )
        label = 0 if labels is None else labels[index]
        return to_columns(Record(f"{source} {first + index}", "image", label, "", label, 0.0, "{}", explanation))

    write_run_file(Path(path), header, len(logits), (row(index, game) for index, game in enumerate(logits)))
    return interact_ood.open_run(path)


def random_logits(seed, images=12, n_players=6, rough=0.1, classes=3):
    """Additive logits, with noise of size `rough` for the high orders."""
    rng = np.random.default_rng(seed)
    present = np.arange(2**n_players)[:, None] >> np.arange(n_players) & 1
    additive = present @ rng.normal(size=(images, n_players, classes))
    return additive + rough * rng.normal(size=additive.shape)


def torchrun(*arguments):
    """What a script or module prints when two processes share it over loopback."""
    launcher = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-m", "torch.distributed.run", *launcher, *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, timeout=300, stdout=subprocess.PIPE, text=True).stdout
