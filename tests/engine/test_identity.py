"""The digest of a model's calls changes with what it computes, and with nothing else."""

import pytest
import torch
from torch.nn import functional as F

from interact_ood import Grid, InputError, explain
from interact_ood.engine.identity import call_digest

FILTERS = torch.linspace(-1, 1, 108).view(4, 3, 3, 3)


def digest_of(head):
    digest = call_digest(lambda images: head(F.conv2d(images, FILTERS)), (3, 6, 6), FILTERS)
    assert digest is not None
    return digest


def under_autocast(dtype, enabled=True):
    def head(x):
        with torch.autocast("cpu", dtype, enabled):
            return F.linear(x.flatten(1), torch.ones(2, 64)).float()

    return head


def test_the_digest_follows_the_models_own_autocast():
    heads = [under_autocast(torch.bfloat16, False), under_autocast(torch.bfloat16), under_autocast(torch.float16)]
    assert len(set(map(digest_of, heads))) == 3
    assert digest_of(heads[0]) == digest_of(under_autocast(torch.float16, False))


def test_the_fast_engine_does_not_drop_the_models_own_autocast():
    def model(images):
        return under_autocast(torch.bfloat16)(F.conv2d(images, FILTERS))

    with pytest.raises(InputError, match="autocast"):
        explain(model, torch.randn(3, 6, 6), players=Grid(3, 2), engine="fast")


def test_every_spelling_of_one_reshape_has_one_digest():
    spellings = [
        lambda x: x.view(len(x), -1),
        lambda x: x.view(-1, 64),
        lambda x: x.reshape((x.size(0), 64)),
        lambda x: torch.reshape(shape=(-1, 64), input=x),
        lambda x: x.flatten(1),
        torch.nn.Flatten(),
    ]
    assert len(set(map(digest_of, spellings))) == 1


def test_reshapes_with_other_results_have_other_digests():
    heads = [
        lambda x: x.view(-1, 4, 16).amax(1),
        lambda x: x.view(-1, 16, 4).amax(1),
        lambda x: x.mT.reshape(-1, 16, 4).amax(1),
        lambda x: x.view(x.shape).float().flatten(1),
        lambda x: x.view(torch.int32).float().flatten(1),
    ]
    assert len(set(map(digest_of, heads))) == len(heads)
