"""Does `why` find a group of errors that is known, and does it keep quiet where there is none?

    python experiments/benchmark_groups.py --resnet20 resnet20-12fca82f.th --data-root data
    python experiments/benchmark_groups.py --resnet20 resnet20-12fca82f.th --data-root data --time

The features and predicted classes are real: a ResNet-20's, of CIFAR-100's test images. The errors are drawn. A planted
image is an error with the chance 0.8, and any other with 0.3. Three kinds of group are planted:

- neighbours: the images whose features are nearest to those of a random one;
- labels: all images of a random label and of the labels whose mean features are nearest to its own;
- textures: images of another set, which replace some of CIFAR-100's.

The top group is *the planted one* if most of its images are planted, and its *purity* is the share that is. The
predicted classes are ranked and tested in the same way. For chance, the group is as many images as were planted,
nearest to a random one.

--time compares the time of the groups with that of scoring, and needs a quiet machine.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import interact_ood
from interact_ood.analysis.why.grouping import MOST_GROUPS, candidate_groups, excess, tested_groups
from interact_ood.analysis.why.judging import Inputs, judge_by_scores
from interact_ood.analysis.why.surveys import surveys_of
from interact_ood.detection.binding import Binder
from interact_ood.detection.metrics import proportion
from interact_ood.detection.scores import unit_rows
from interact_ood.detection.scoring import Scorer
from interact_ood.reports.table import cell_text

PLANTED_RATE = 0.8
OTHER_RATE = 0.3
SHARES = (0.02, 0.05, 0.1)


class Pool:
    """The features, predicted classes and labels of CIFAR-100, followed by those of the textures."""

    def __init__(self, model, cifar100, textures):
        scorer = Scorer(Binder(model), [], keep="features")
        scored = [scorer(images, None, False) for images in (cifar100, textures)]
        self.vectors = unit_rows(np.concatenate([part.vectors for part in scored]))
        self.predicted = np.concatenate([part.predicted for part in scored])
        self.labels = np.asarray(cifar100.labels)
        means = [self.vectors[np.flatnonzero(self.labels == label)].mean(axis=0) for label in range(100)]
        self.label_means = unit_rows(np.stack(means))

    def draw(self, kind, share, size, generator):
        """Return the rows of a set, and which of them are planted."""
        rows = generator.permutation(len(self.labels))[:size]
        count = round(share * size)
        planted = np.zeros(size, bool)
        if kind == "neighbours":
            planted[np.argsort(-self.vectors[rows] @ self.vectors[rows[0]])[:count]] = True
        elif kind == "labels":
            related = np.argsort(-self.label_means @ self.label_means[generator.integers(100)])[: round(100 * share)]
            planted = np.isin(self.labels[rows], related)
        else:
            rows[:count] = generator.permutation(np.arange(len(self.labels), len(self.vectors)))[:count]
            planted[:count] = True
        return rows, planted


def covers(candidate, wrong, chances):
    """Tell whether the interval of the held-out rate holds the mean chance of error of the group's images."""
    rate = proportion(int(wrong[candidate.measured].sum()), len(candidate.measured))
    return rate.low <= chances[candidate.members].mean() <= rate.high


def planted_part(candidates, planted):
    """Return the share of the top group that is planted, which is 0 if no group is reported."""
    confirmed = [candidate for candidate in candidates if candidate.confirmed]
    return planted[confirmed[0].members].mean() if confirmed else 0


def class_groups(predicted, wrong, first):
    """Return the predicted classes that have the clearest excess of errors among the `first` images."""
    sizes = np.bincount(predicted[first])
    gains = excess(np.bincount(predicted[first], wrong[first]), sizes, wrong[first])
    return [predicted == number for number in np.argsort(-gains)[:MOST_GROUPS] if gains[number] > 0]


def hits_text(parts):
    return cell_text(proportion(int(np.sum(np.array(parts) > 0.5)), len(parts)), ".0%")


def planted_line(pool, kind, share, size, trials):
    generator = np.random.default_rng(1)
    ours, by_class, by_chance, covered = [], [], [], []
    for trial in range(trials):
        rows, planted = pool.draw(kind, share, size, generator)
        chances = np.where(planted, PLANTED_RATE, OTHER_RATE)
        wrong = generator.random(size) < chances
        candidates = candidate_groups(pool.vectors[rows], wrong, trial)
        ours.append(planted_part(candidates, planted))
        covered += [covers(candidate, wrong, chances) for candidate in candidates if candidate.confirmed]
        first, second = generator.permutation(size).reshape(2, -1)
        by_class.append(
            planted_part(tested_groups(class_groups(pool.predicted[rows], wrong, first), wrong, second), planted)
        )
        similarities = pool.vectors[generator.choice(rows, 20)] @ pool.vectors[rows].T
        nearest = np.argpartition(-similarities, planted.sum(), axis=1)[:, : planted.sum()]
        by_chance += (planted[nearest].mean(axis=1) > 0.5).tolist()
    cells = [f"{size:,}", kind, f"{share:.0%}", hits_text(ours), hits_text(by_class), f"{np.mean(by_chance):.0%}"]
    return f"| {' | '.join(cells)} | {np.mean(ours):.0%} | {np.mean(by_class):.0%} |", covered


def random_line(pool, size, rate, trials):
    generator = np.random.default_rng(1)
    reported, covered = [], []
    for trial in range(trials):
        rows = generator.permutation(len(pool.labels))[:size]
        wrong = generator.random(size) < rate
        candidates = candidate_groups(pool.vectors[rows], wrong, trial)
        reported.append(any(candidate.confirmed for candidate in candidates))
        covered += [covers(each, wrong, np.full(size, rate)) for each in candidates if len(each.measured)]
    some_group = cell_text(proportion(sum(reported), trials), ".1%")
    return f"| {size:,} | {rate:.0%} | {some_group} | {np.mean(covered):.1%} of {len(covered):,} |"


def print_accuracy(pool, trials):
    print("| images | planted | share | `why` | by class | chance | purity: `why` | by class |\n" + "|---" * 8 + "|")
    covered = []
    for size, kinds in ((10_000, ("neighbours", "labels", "textures")), (1000, ("neighbours",))):
        for kind in kinds:
            for share in SHARES:
                line, outcomes = planted_line(pool, kind, share, size, trials)
                covered += outcomes
                print(line, flush=True)
    print(f"\nThe intervals of {np.mean(covered):.1%} of the {len(covered):,} reported groups cover their true rate.\n")
    print("| images | error rate | a group is reported | intervals that cover |\n" + "|---" * 4 + "|")
    for size in (10_000, 1000):
        for rate in (0.05, 0.5):
            print(random_line(pool, size, rate, 8 * trials), flush=True)


def print_times(models, load):
    """Time the steps of `why` with no cases. Loading scikit-learn, once in a process, is timed apart."""
    started = time.perf_counter()
    import sklearn.cluster  # noqa: F401

    loading = time.perf_counter() - started
    print("| model | ID and OOD images | scoring, s | groups, s | share |\n" + "|---" * 5 + "|")
    pairs = [(load("cifar10"), load("cifar100")), (load("cifar10", "train"), load("cifar100"))]
    for name, model in models.items():
        for inside, outside in pairs:
            inputs = Inputs(inside, {"OOD": outside}, {"OOD": "other"}, None, None)
            started = time.perf_counter()
            judged = judge_by_scores(Binder(model), ["energy"], inputs, "id", progress=False)
            scoring = time.perf_counter() - started
            surveys_of(judged, seed=0)
            groups = time.perf_counter() - started - scoring
            sizes = f"{len(inside):,} and {len(outside):,}"
            print(f"| {name} | {sizes} | {scoring:.1f} | {groups:.2f} | {groups / scoring:.1%} |", flush=True)
    print(f"\nLoading scikit-learn takes {loading:.1f} s more.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--resnet20", "--data-root"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--trials", type=int, default=50, help="of each planted group; 8 times as many have none")
    parser.add_argument("--time", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    load = partial(interact_ood.load_dataset, data_root=options.data_root)
    model = interact_ood.load_model(checkpoint=options.resnet20)
    if options.time:
        print_times({"ResNet-20": model, "`zoo:ce`": interact_ood.load_model("zoo:ce")}, load)
    else:
        print_accuracy(Pool(model, load("cifar100"), load("textures")), options.trials)


if __name__ == "__main__":
    main()
