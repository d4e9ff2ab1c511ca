import matplotlib
import pytest
import torch
from captum.attr import NoiseTunnel, PerturbationAttribution, ShapleyValues, visualization
from torch import nn

from interact_ood import HarsanyiAttribution, InputError


class Mixer(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, 6))
        self.batches = []

    def forward(self, x, y=None, power=1):
        self.batches.append(x.shape[0])
        out = self.layers(x.flatten(1))
        return (out if y is None else out * y) ** power


def stripes(count, size):
    return (torch.arange(size) * count // size).repeat(1, 1, size, 1)


def assert_equals_captum(function, inputs, **options):
    ours = HarsanyiAttribution(function)
    found = ours.attribute(inputs, **options)
    with torch.no_grad():
        expected = ShapleyValues(function).attribute(inputs, **options | {"perturbations_per_eval": 6})
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4, check_dtype=False)
    return ours, found


def test_six_features_of_a_network_equal_captums_and_can_be_drawn(model):
    matplotlib.use("agg")
    inputs = torch.randn(2, 3, 16, 16)
    ours, found = assert_equals_captum(model, inputs, target=[3, 7], feature_mask=stripes(6, 16), baselines=0.5)
    assert isinstance(ours, PerturbationAttribution) and ours.multiplies_by_inputs
    assert ours.explanations[1].dividends.sum() == pytest.approx(model(inputs)[1, 7].item(), abs=1e-5)
    _, ax = visualization.visualize_image_attr(found[0].permute(1, 2, 0).numpy(), sign="all", use_pyplot=False)
    assert ax.images


def test_images_run_on_the_fast_engine(model):
    ours = HarsanyiAttribution(model)
    ours.attribute(torch.randn(1, 3, 32, 32), target=0, feature_mask=stripes(10, 32))
    assert ours.explanations[0].engine == "fast"


def test_per_example_masks_baselines_targets_and_arguments():
    masks = torch.cat([stripes(4, 4), stripes(4, 4).mT])
    options = {"baselines": torch.randn(2, 3, 4, 4), "target": torch.tensor([1, 5]), "feature_mask": masks}
    assert_equals_captum(Mixer(48), torch.randn(2, 3, 4, 4), additional_forward_args=(torch.randn(2, 6), 2), **options)


def test_features_by_channel_and_by_scalar():
    assert_equals_captum(Mixer(12), torch.randn(2, 3, 2, 2), target=0, feature_mask=torch.arange(3).view(1, 3, 1, 1))
    assert_equals_captum(Mixer(4), torch.randn(3, 4), target=2, baselines=torch.randn(1, 4))


def test_tuples_of_inputs_and_of_targets():
    masks = torch.tensor([[0, 0, 1]]), torch.tensor([[1, 2, 2, 2, 3, 3]])
    mixer, inputs = Mixer(3), (torch.randn(2, 3), torch.randn(2, 6))
    assert_equals_captum(
        lambda x, y: mixer(x, y).view(-1, 2, 3), inputs, target=(1, 2), feature_mask=masks, baselines=(0, 1)
    )
    assert_equals_captum(lambda x: mixer(x)[:, 0], inputs[:1])


@pytest.mark.parametrize("per_eval", [1, 5])
def test_no_call_holds_more_than_perturbations_per_eval_allows(per_eval):
    mixer = Mixer(6)
    HarsanyiAttribution(mixer).attribute(torch.randn(2, 6), target=0, perturbations_per_eval=per_eval)
    assert max(mixer.batches) == 2 * per_eval


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_mask": None}, "feature_mask"),
        ({"target": 6}, "does not pick one value"),
        ({"target": [1]}, "1 targets for 2"),
        ({"baselines": torch.zeros(5)}, "broadcast"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        HarsanyiAttribution(Mixer(48)).attribute(
            torch.zeros(2, 3, 4, 4), **{"target": 0, "feature_mask": stripes(2, 4)} | options
        )


def test_no_target_explains_every_output_and_captums_wrappers_work():
    mixer, inputs = Mixer(4), torch.randn(2, 4)
    ours, found = assert_equals_captum(mixer, inputs)
    smoothed = NoiseTunnel(ours).attribute(inputs, nt_samples=2, stdevs=0.0, target=1)
    torch.testing.assert_close(smoothed, found[:, 1])
    with pytest.raises(InputError, match="a row for each example"):
        HarsanyiAttribution(lambda x: mixer(x).sum().item()).attribute(inputs)


def test_work_that_cannot_fit_is_refused_before_any_game(monkeypatch):
    batches = []

    def forward(inputs):
        batches.append(len(inputs))
        return inputs.sum(1, keepdim=True)

    method = HarsanyiAttribution(forward)
    masks = torch.stack([torch.arange(24) % 2, torch.arange(24)])
    with pytest.raises(InputError, match="24"):
        method.attribute(torch.ones(2, 24), feature_mask=masks)
    assert not batches
    # One game of ten features fits into this, but not the results of a hundred.
    monkeypatch.setattr("interact_ood.attribution.limits.available_memory", lambda: 1 << 20)
    with pytest.raises(InputError, match="fewer examples"):
        method.attribute(torch.ones(100, 10))
    assert set(batches) == {1}
