import numpy as np
import torch
from torch import nn

import interact_ood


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
