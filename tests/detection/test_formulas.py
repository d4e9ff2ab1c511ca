"""Every named score against its formula in float64, on features that float32 gets wrong."""

import decimal
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import small_run
from scipy import linalg, special
from scipy.spatial.distance import cdist
from torch import nn

import interact_ood
from interact_ood import InputError, evaluate, explain
from interact_ood.detection import SCORES
from interact_ood.models.method_networks import T2FNormNet

pytestmark = pytest.mark.filterwarnings("ignore:.*never negative", "ignore:The model ends in a sigmoid")

NAMED = [name for name in SCORES if name not in ("own", "mcm")]
WIDTH, K = 24, 5


def draw(count, seed, spread=1.0):
    labels = torch.arange(count) % 4
    noise = torch.randn(count, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    return spread * noise + torch.randn(4, 3, 4, 4, generator=torch.Generator().manual_seed(9))[labels], labels


TRAINING, INSIDE, OUTSIDE = draw(400, 0), draw(20, 1)[0], draw(20, 2, 2.0)[0]
TESTED = torch.cat([INSIDE, OUTSIDE])


def network(kind):
    middle = {
        "layer norm": [nn.LayerNorm(WIDTH)],
        "bottleneck": [nn.Linear(WIDTH, 8), nn.Linear(8, WIDTH)],
    }.get(kind, [nn.ReLU()])
    trunk = nn.Sequential(nn.Flatten(), nn.Linear(48, WIDTH), *middle)
    head = nn.Linear(WIDTH, 1 if kind == "one logit" else 4)
    if kind == "layer norm":
        nn.init.uniform_(trunk[2].weight, 0.5, 2)
        nn.init.normal_(trunk[2].bias)
    if kind == "dead units":
        trunk[1].bias.data[:5] = -100
    if kind == "nearly parallel":
        trunk[1].bias.data += 300
    head.weight.data *= {"large logits": 300, "huge logits": 30_000}.get(kind, 3)
    return nn.Sequential(trunk, head).eval().requires_grad_(False)


def scores_of(model, score, training=TRAINING):
    report = evaluate(model, INSIDE, OUTSIDE, score=score, training_images=training, k=K, progress=False)
    return np.concatenate(list(report.arrays.values()))


def assert_close(found, expected, share=1e-5):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=share * np.ptp(expected))


def exact_gen(logits):
    """In decimals with enough digits to hold 1 - p."""
    with decimal.localcontext(prec=int(np.ptp(logits) / 2) + 30):
        weights = [decimal.Decimal(logit).exp() for logit in logits]
        products = [weight / sum(weights) * (1 - weight / sum(weights)) for weight in weights]
    return -np.mean([np.exp(0.1 * float(product.ln())) for product in products])


def squared_distances(rows, centres, deviations):
    inverse = linalg.pinvh(deviations.T @ deviations, rtol=1e-10)
    return np.min([((rows - centre) @ inverse * (rows - centre)).sum(1) for centre in centres], axis=0)


def by_formula(name, rows, bank, weight, bias, dimensions=WIDTH // 2):
    """Of float64 features, and a head with a row for each class."""
    logits, labels = rows @ weight.T + bias, TRAINING[1].numpy()

    def energy(features):
        return special.logsumexp(features @ weight.T + bias, axis=1)

    if name == "msp":
        ranked = np.sort(logits, axis=1)
        return ranked[:, -1] - special.logsumexp(ranked[:, :-1], axis=1)
    if name in ("energy", "max-logit"):
        return energy(rows) if name == "energy" else logits.max(1)
    if name == "gen":
        return np.array([exact_gen(row) for row in logits])
    if name == "knn":
        return -2 * np.sort(cdist(rows, bank, "cosine"), axis=1)[:, K - 1]
    if name == "react":
        return energy(rows.clip(max=np.quantile(bank, 0.9)))
    if name in ("ash", "scale"):
        top = np.where(rows >= np.sort(rows, axis=1)[:, [-8]], rows, 0)  # 35% of 24
        return energy((top if name == "ash" else rows) * np.exp(rows.sum(1) / top.sum(1))[:, None])
    if name == "vim":
        origin = -linalg.lstsq(weight, bias, cond=1e-9)[0]
        main = linalg.svd(bank - origin, full_matrices=False)[2][:dimensions]
        residuals = [np.linalg.norm((x - origin) - (x - origin) @ main.T @ main, axis=1) for x in (rows, bank)]
        return energy(rows) - residuals[0] * (bank @ weight.T + bias).max(1).mean() / residuals[1].mean()
    means = np.stack([bank[labels == label].mean(0) for label in range(4)])
    nearest = squared_distances(rows, means, bank - means[labels])
    if name == "mahalanobis":
        return -nearest / 2
    return squared_distances(rows, [bank.mean(0)], bank - bank.mean(0)) - nearest


def parts(trunk, head):
    tensors = trunk(TESTED), trunk(TRAINING[0]), head.weight, head.bias
    return [tensor.detach().double().numpy() for tensor in tensors]


def exact_odin(model, probability):
    model, images = model.double(), TESTED.double().requires_grad_()
    (gradient,) = torch.autograd.grad(probability(model(images) / 1000).log().sum(), images)
    return probability(model(images + 0.0014 / 0.25 * gradient.sign()) / 1000).detach().numpy()


KINDS = ["relu", "dead units", "layer norm", "bottleneck", "nearly parallel", "large logits", "one logit"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMED)
def test_a_score_is_its_formula(name, kind):
    model = network(kind)
    rows, bank, weight, bias = parts(*model)
    found = scores_of(model, name)
    if kind == "one logit":
        weight, bias = np.concatenate([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2
    if name == "odin" and kind == "one logit":
        expected = exact_odin(model, lambda z: torch.maximum(z.sigmoid(), 1 - z.sigmoid())[:, 0])
    elif name == "odin":
        expected = exact_odin(model, lambda z: z.softmax(1).amax(1))
    else:
        # Eight dimensions and an offset leave nothing outside twelve, so half of those nine are the main ones.
        expected = by_formula(name, rows, bank, weight, bias, 4 if kind == "bottleneck" else 12)
    if name == "gen":  # confident images differ only in tiny numbers
        found, expected = np.log(-found), np.log(-expected)
    assert_close(found, expected, 1e-3 if kind == "nearly parallel" else 1e-5)


def test_odin_tells_images_apart_where_float32_saturates():
    model = network("huge logits")
    found, expected = 1 - scores_of(model, "odin"), 1 - exact_odin(model, lambda z: z.softmax(1).amax(1))
    resolved = expected > 1e-13
    assert (expected[resolved] < 1e-8).sum() >= 3
    np.testing.assert_allclose(found[resolved], expected[resolved], rtol=1e-2)


@pytest.mark.parametrize("name", ["ash", "scale"])
def test_features_that_are_all_zero_have_the_energy_of_the_bias(name):
    model = network("relu")
    model[0][1].bias.data -= 100
    np.testing.assert_allclose(scores_of(model, name), model[1].bias.double().logsumexp(0).item())


def test_the_rounding_of_a_half_precision_model_is_no_direction():
    model = network("layer norm")
    expected = scores_of(model, "mahalanobis")
    assert_close(scores_of(model.half(), "mahalanobis"), expected, 0.01)


def test_mahalanobis_takes_images_without_labels_as_one_class():
    model = network("layer norm")
    rows, bank, *_ = parts(*model)
    expected = -squared_distances(rows, [bank.mean(0)], bank - bank.mean(0)) / 2
    assert_close(scores_of(model, "mahalanobis", TRAINING[0]), expected)
    with pytest.raises(InputError, match="two classes or more"):
        scores_of(model, "relative-mahalanobis", TRAINING[0])
    with pytest.raises(InputError, match="needs a label"):
        scores_of(model, "mahalanobis", (TRAINING[0], TRAINING[1] - 1))
    with pytest.raises(InputError, match="vary too little"):
        scores_of(model, "mahalanobis", (TRAINING[0][:4], TRAINING[1][:4]))


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("name", ["own", "msp", "gen", "odin"])
def test_a_multi_label_model_has_a_sigmoid_for_each_class(name, declared):
    model = network("relu")
    loaded = interact_ood.load_model(model, input_size=4, mean=[0.5] * 3, std=[0.25] * 3)
    loaded = loaded.with_record(replace(loaded.record, multi_label=True))
    found = scores_of(loaded if declared else nn.Sequential(model, nn.Sigmoid()), name)
    whole = explain(loaded, INSIDE[0], players=np.eye(4, dtype=int), reward="probability", target=1).values[-1]
    assert whole == pytest.approx(model(INSIDE)[0, 1].sigmoid().item(), abs=1e-6)
    p = model(TESTED).double().sigmoid().numpy()
    if name == "odin":
        assert_close(found, exact_odin(model, lambda z: z.sigmoid().amax(1)))
    else:
        assert_close(found, -((p * (1 - p)) ** 0.1).mean(1) if name == "gen" else special.logit(p.max(1)))


class Then(nn.Module):
    def __init__(self, first, last):
        super().__init__()
        self.first, self.last = first, last

    def forward(self, images):
        return self.last(self.first(images))


def t2fnorm(**options):
    trunk = nn.Sequential(nn.AdaptiveAvgPool2d(4), *network("relu")[0])
    loaded = interact_ood.load_model(T2FNormNet(trunk, WIDTH, 4), input_size=4, mean=[0] * 3, std=[1] * 3, **options)
    return loaded, parts(trunk, loaded.network.head)


OF_THE_HEAD = ["react", "ash", "scale", "vim"]


@pytest.mark.parametrize("name", ["energy", "max-logit", "msp", "gen", *OF_THE_HEAD])
def test_t2fnorm_is_scored_and_explained_on_its_features_over_tau(name):
    model, (rows, bank, weight, bias) = t2fnorm()
    expected = by_formula(name, rows / 0.1, bank / 0.1, weight, bias)
    assert_close(scores_of(model, name), expected)
    options = {"score": name, "image": INSIDE[0], "players": interact_ood.Grid(2, "all"), "budget": 64}
    report = interact_ood.why(model, INSIDE, training_images=TRAINING, progress=False, **options)
    expected = special.expit(expected) if name == "msp" else expected
    assert report["cases"]["score"][0] == pytest.approx(expected[0], abs=1e-4)

    options = {"reward": name, "training_images": TRAINING, "players": interact_ood.Grid(2, "all")}
    for explained in (model, nn.DataParallel(model)):
        assert explain(explained, INSIDE[0], budget=64, **options).values[1] == pytest.approx(expected[0], abs=1e-4)
    run = small_run(model, INSIDE[:3], budget=64, **options)
    np.testing.assert_allclose(run.column("values")[:, 1], expected[:3], atol=1e-4)
    assert run.column("predicted").tolist() == model(INSIDE[:3]).argmax(1).tolist()


def test_a_run_of_t2fnorms_other_logits_is_not_continued_as_its_detector():
    model, _ = t2fnorm()
    options = {"players": interact_ood.Grid(2, "all"), "budget": 64}
    small_run(model, INSIDE[:2], **options)
    with pytest.raises(InputError, match="logit function classifying, not scoring"):
        small_run(model, INSIDE[:2], reward="energy", **options)


@pytest.mark.parametrize("name", OF_THE_HEAD)
def test_a_temperature_is_part_of_the_head_and_anything_else_is_refused(name):
    model = network("relu")
    rows, bank, weight, bias = parts(*model)
    expected = by_formula(name, rows, bank, weight / 2.5, bias / 2.5)
    assert_close(scores_of(Then(model, lambda z: z / 2.5), name), expected)
    for other in (Then(model, torch.tanh), t2fnorm(logits="classifying")[0]):
        with pytest.raises(InputError, match="linear map"):
            scores_of(other, name)


@pytest.mark.parametrize("name", OF_THE_HEAD)
def test_a_calibration_by_class_is_part_of_the_head(name):
    model = network("relu")
    rows, bank, weight, bias = parts(*model)
    scales = np.array([0.5, 1, 1.5, 2])
    log_prior = np.log([0.7, 0.1, 0.15, 0.05])
    calibrated = Then(model, lambda z: z * z.new_tensor(scales) + z.new_tensor(log_prior))
    expected = by_formula(name, rows, bank, scales[:, None] * weight, scales * bias + log_prior)
    assert_close(scores_of(calibrated, name), expected, 1e-4)


@pytest.mark.parametrize("name", ["mahalanobis", "relative-mahalanobis"])
def test_mahalanobis_does_not_depend_on_the_unit_of_each_feature(name):
    model = network("relu")
    expected = scores_of(model, name)
    units = torch.logspace(-3, 3, WIDTH)
    model[0][1].weight.data *= units[:, None]
    model[0][1].bias.data *= units
    assert_close(scores_of(model, name), expected)
