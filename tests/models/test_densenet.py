import re

import pytest
import torch
from helpers import settled
from torchvision.models import DenseNet

import interact_ood

# From torchvision's names to those of ODIN's, OECC's and DICE's files.
RENAMED = [
    (r"features\.conv0", "conv1"),
    (r"features\.denseblock(\d)\.denselayer(\d+)", lambda match: f"block{match[1]}.layer.{int(match[2]) - 1}"),
    (r"features\.transition(\d)\.(norm|conv)", r"trans\1.\g<2>1"),
    (r"features\.norm5", "bn1"),
    (r"\.norm", ".bn"),
    ("classifier", "fc"),
]


@pytest.mark.parametrize(("wrapped", "deviation"), [(False, 63 / 255), (True, 0.2023)])
def test_a_checkpoint_alone_gives_torchvisions_densenet_with_a_small_stem(wrapped, deviation):
    theirs = DenseNet(12, (16, 16, 16), 24, num_classes=10)
    theirs.features.conv0 = torch.nn.Conv2d(3, 24, 3, padding=1, bias=False)
    del theirs.features.norm0, theirs.features.relu0, theirs.features.pool0
    state = settled(theirs, 32).state_dict()
    for pattern, name in RENAMED:
        state = {re.sub(pattern, name, key): value for key, value in state.items()}
    torch.save({"epoch": 100, "state_dict": state} if wrapped else state, "dense.pth")
    model = interact_ood.load_model(checkpoint="dense.pth")
    batch = torch.randn(2, 3, 32, 32)
    assert model.name == "densenet100" and model.preprocessing.std[0] == pytest.approx(deviation, abs=1e-4)
    torch.testing.assert_close(model(batch), theirs(batch), rtol=1e-4, atol=1e-4)
