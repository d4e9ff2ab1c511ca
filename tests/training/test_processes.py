"""Several processes train the same network, and none leaves early."""

import json
from pathlib import Path

import pytest
import timm
import torch
from helpers import torchrun
from torch import nn

from interact_ood import load_model
from interact_ood.training.distributed import synchronise_batch_norm


def test_synchronising_keeps_the_activations_inside_timms_norm_layers():
    network, x = timm.create_model("efficientnet_b0").eval(), torch.randn(2, 3, 32, 32)
    network.classifier = nn.Sequential(nn.BatchNorm1d(1280)).eval()
    expected = network(x)
    synchronise_batch_norm(network)
    torch.testing.assert_close(network.eval()(x), expected, rtol=1e-5, atol=0)
    norms = [layer for layer in network.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]
    assert norms and all(isinstance(layer, nn.SyncBatchNorm) for layer in norms)


def test_a_users_own_norm_layer_is_left_with_a_warning():
    class Mine(nn.BatchNorm2d):
        pass

    network = nn.Sequential(Mine(3))
    with pytest.warns(UserWarning, match="Mine cannot be synchronised"):
        synchronise_batch_norm(network)
    assert type(network[0]) is Mine


SCRIPT = """
import json, os, pathlib, time
import interact_ood
from interact_ood.support.shards import gathered_at_first

images = interact_ood.load_dataset("set.npz")
for out in ("first", "second"):
    interact_ood.train("ce", "resnet8", images, out, epochs=1, batch_size=4, progress=False)
with gathered_at_first(int(os.environ["RANK"])) as ranks:
    if ranks:
        time.sleep(0.5)
        pathlib.Path("gathered").write_text(json.dumps(ranks))
if not ranks:
    print(pathlib.Path("gathered").read_text())
"""


def test_two_trainings_follow_each_other_and_every_process_waits_for_the_first(images):
    Path("script.py").write_text(SCRIPT)
    assert json.loads(torchrun("script.py")) == [0, 1]
    first, second = (load_model(checkpoint=out).fingerprint() for out in ("first", "second"))
    assert first == second
