"""Fit and score at ImageNet's width beside pytorch-ood, and read images beside a DataLoader.

    python experiments/benchmark_features.py [--rows knn jpeg ...] [--bank 128000] [--device cuda] [--out FILE.json]

The published run takes about four minutes on two cores, and writes experiments/results/features.json with the tables
that the docs show. Rows that `--rows` leaves out keep their earlier results. It needs Linux, and git for the release.

The features are made up, and every contender gets the same. Each runs in a process of its own, whose peak memory is
counted from after the imports. That is the host's memory, also with `--device cuda`.
"""

import argparse
import json
import multiprocessing
import platform
import resource
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import psutil
import pytorch_ood
import torch
from PIL import Image
from pytorch_ood import detector
from scipy.stats import spearmanr
from sklearn import neighbors  # noqa: F401, so that pytorch-ood's kNN is not timed with this import
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from interact_ood import load_dataset, load_model
from interact_ood.datasets.from_python import as_image_set
from interact_ood.detection.covariance import Gaussians, Moments, VirtualLogit
from interact_ood.detection.feature_scores import score_from_state
from interact_ood.detection.inference import input_batches
from interact_ood.detection.percentile import percentile
from interact_ood.detection.row_file import RowFile
from interact_ood.models.preprocessing import IMAGENET
from interact_ood.support.progress import progress_bar

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED = ROOT / "experiments" / "results" / "features.json"
RELEASE = "d6c4580"
CLASSES = 1000
WIDTH = 2048
K = 50
MAIN_DIMENSIONS = 1000  # of ViM
BATCH = 256
QUERIES = 1024
FEW_QUERIES = 32  # for pytorch-ood's Mahalanobis, which multiplies by the whole precision matrix for each class
REPEATS = 3  # of reading
SCORES = ("mahalanobis", "vim", "react", "knn")


@dataclass(frozen=True)
class Reading:
    """Files of a (W, H) `shape`, which are resized to `resize` and cropped to `size`."""

    label: str
    suffix: str
    shape: tuple[int, int]
    resize: int
    size: int
    count: int
    as_torchvision_set: bool = False


READINGS = {
    "jpeg": Reading("JPEG, 500x375 to 224 px", "jpg", (500, 375), 256, 224, 640),
    "image-folder": Reading("the same, given as an `ImageFolder`", "jpg", (500, 375), 256, 224, 640, True),
    "png": Reading("PNG, 32 px", "png", (32, 32), 32, 32, 5000),
}


def made_up_head():
    """Return the classes' centres, which are a head's weights too, and its bias."""
    random = np.random.default_rng(0)
    return random.standard_normal((CLASSES, WIDTH), np.float32), random.standard_normal(CLASSES, np.float32)


def labels_of(count):
    return np.arange(count) * CLASSES // count


def made_up_features(centres, labels, random, spread=1.0):
    noise = random.standard_normal((len(labels), WIDTH), np.float32)
    return np.maximum(0.5 * centres[labels] + np.float32(spread) * noise, 0)


def write_bank(path, count):
    centres, _ = made_up_head()
    random = np.random.default_rng(1)
    with path.open("wb") as file:
        for labels in np.array_split(labels_of(count), max(1, count // BATCH)):
            made_up_features(centres, labels, random).tofile(file)


def whole_bank(path):
    return np.fromfile(path, np.float32).reshape(-1, WIDTH)


def fit_ours(name, path, weight, bias, device):
    rows = RowFile()
    with path.open("rb") as file:  # in batches, as from a model
        while len(batch := np.fromfile(file, np.float32, BATCH * WIDTH)):
            rows.append(batch.reshape(-1, WIDTH))
    head = {"weight": weight.astype(float), "bias": bias.astype(float)}
    epsilon = torch.finfo(torch.float32).eps
    if name == "mahalanobis":
        state = vars(Gaussians.fit(Moments.of(rows, labels_of(len(rows))), epsilon))
    elif name == "vim":
        moments = Moments.of(rows, np.zeros(len(rows), int))
        state = head | vars(VirtualLogit.fit(rows, moments, head["weight"], head["bias"], epsilon))
    elif name == "react":
        state = head | {"threshold": np.array(percentile(rows, 90))}
    else:
        state = {"features": rows.whole(), "k": np.array(K)}
    return score_from_state(name, state)


def fit_pytorch_ood(name, path, weight, bias, device):
    features = torch.from_numpy(whole_bank(path))
    labels = torch.from_numpy(labels_of(len(features)))
    weight = torch.from_numpy(weight).to(device)
    bias = torch.from_numpy(bias).to(device)
    if name == "react":
        react = detector.ReAct(None, lambda rows: rows @ weight.T + bias).fit_feature_maps(features, labels)
        return lambda queries: -react.predict_feature_maps(queries).cpu().numpy()
    if name == "mahalanobis":
        unfitted = detector.Mahalanobis(None)
    elif name == "vim":
        unfitted = detector.ViM(None, MAIN_DIMENSIONS, weight, bias)
    else:
        unfitted = detector.KNN(None, K)
    fitted = unfitted.to(device).fit_features(features, labels)
    return lambda queries: -fitted.predict_features(queries).cpu().numpy()


def fit_release(name, path, weight, bias, device):
    """Return the release's kNN. Its other fitted scores were pytorch-ood's."""
    command = ["git", "show", f"{RELEASE}:interact_ood/detection/scores.py"]
    module = {"__package__": "interact_ood.detection"}
    exec(subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout, module)
    neighbours = module["Neighbours"](whole_bank(path), K)
    return lambda queries: neighbours(queries.cpu().numpy())


CONTENDERS = {"ours": fit_ours, "pytorch-ood": fit_pytorch_ood, "release": fit_release}


def measure_score(contender, name, path, device):
    centres, bias = made_up_head()
    random = np.random.default_rng(2)
    count = FEW_QUERIES if (contender, name) == ("pytorch-ood", "mahalanobis") else QUERIES
    features = made_up_features(centres, random.integers(CLASSES, size=QUERIES), random, spread=1.2)
    queries = torch.from_numpy(features[:count]).to(device)
    weight = centres / np.float32(WIDTH**0.5)
    memory_before = psutil.Process().memory_info().rss

    started = time.perf_counter()
    score = CONTENDERS[contender](name, path, weight, bias, device)
    fitted = time.perf_counter()
    values = score(queries)
    scored = time.perf_counter()
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory_before
    return {"fit": fitted - started, "score": 1000 * (scored - fitted) / count, "memory": peak / 2**20}, values


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def score_row(name, banks, device, with_release):
    contenders = [contender for contender in CONTENDERS if contender != "release" or (name == "knn" and with_release)]
    row = {}
    for count, path in banks.items():
        if not path.exists():
            write_bank(path, count)
        figures = {}
        values = {}
        for contender in contenders:
            figures[contender], values[contender] = in_own_process(measure_score, contender, name, path, device)
        for contender in contenders[1:]:  # this shows that they have done the same job
            theirs = values[contender]
            figures[contender]["agreement"] = spearmanr(values["ours"][: len(theirs)], theirs).statistic
        row[str(count)] = figures
    return row


def write_images(folder, reading, count):
    """Write crops of a photo, with a little noise, so that they take as long to decode as photos do."""
    photo = Image.open(Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg"))
    random = np.random.default_rng(0)
    folder.mkdir(parents=True)
    n_distinct = 50
    for number in range(count):
        file = folder / f"{number}.{reading.suffix}"
        if number >= n_distinct:
            file.hardlink_to(folder / f"{number % n_distinct}.{reading.suffix}")
            continue
        pixels = np.array(photo.resize(reading.shape, box=(0, 4 * number, 500, 4 * number + 375)))
        noisy = pixels + random.normal(0, 6, pixels.shape)
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file, quality=92)


def measure_reading(reading, folder, device):
    workers = min(torch.get_num_threads(), 16)
    count = reading.count * max(1, workers // 2)
    write_images(folder / "class", reading, count)
    mean, std = IMAGENET
    steps = [transforms.Resize(reading.resize), transforms.CenterCrop(reading.size), transforms.ToTensor()]
    dataset = datasets.ImageFolder(folder, transforms.Compose([*steps, transforms.Normalize(mean, std)]))
    loader = DataLoader(dataset, batch_size=32, num_workers=workers, pin_memory=device != "cpu")
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    options = {"input_size": reading.size, "mean": mean, "std": std, "assume": {"resize": reading.resize}}
    model = load_model(network, device=device, **options)
    images = as_image_set(dataset, "images") if reading.as_torchvision_set else load_dataset(folder)

    def rate(batches):
        started = time.perf_counter()
        assert sum(len(batch.to(device)) for batch, _ in batches) == count
        return count / (time.perf_counter() - started)

    # The two take turns, so that a change in the machine's load falls on both.
    rates = [(rate(input_batches(model, images, range(count), True)), rate(loader)) for _ in range(REPEATS)]
    ours, theirs = map(statistics.median, zip(*rates, strict=True))
    return {"workers": workers, "ours": ours, "loader": theirs}


def rounded(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value < 10 else f"{value:.0f}"


def markdown(headings, lines):
    rows = [headings, ["---"] * len(headings), *lines]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def score_table(results):
    quantities = {"fit": "fit, s", "score": "ms a query", "memory": "peak MiB"}
    lines = []
    agreements = []
    for name in SCORES:
        for count, figures in results["rows"].get(name, {}).items():
            ours = figures["ours"]
            for contender in list(figures)[1:]:
                theirs = figures[contender]
                agreements.append(theirs["agreement"])
                cells = [compared(ours[key], theirs[key], theirs[key] / ours[key]) for key in quantities]
                lines.append([f"`{name}`", f"{int(count):,}", contender, *cells])
    if not lines:
        return ""
    table = markdown(["score", "bank", "beside", *quantities.values()], lines)
    return (
        f"{table}\nThe ranks of our scores and theirs correlate at {np.floor(1e4 * min(agreements)) / 1e4:g} or more. "
        f"This is with pytorch-ood {results['pytorch-ood']} and torch {results['torch']}, on {results['hardware']}.\n"
    )


def compared(ours, theirs, advantage):
    ratio = f"{rounded(advantage)}x" if advantage >= 0.995 else f"**{rounded(advantage)}x**"
    return f"{rounded(ours)} / {rounded(theirs)}: {ratio}"


def reading_table(results):
    lines = []
    for name, reading in READINGS.items():
        if row := results["rows"].get(name):
            cell = compared(row["ours"], row["loader"], row["ours"] / row["loader"])
            lines.append([reading.label, str(row["workers"]), cell])
    return markdown(["images", "workers", "images a second"], lines) if lines else ""


def hardware(device):
    cpu = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    cores = f"{torch.get_num_threads()} threads of an {cpu.partition(': ')[2] or platform.machine()}"
    cores += f" ({torch.backends.cpu.get_cpu_capability()})"
    return cores if device == "cpu" else f"{torch.cuda.get_device_name(device)} and {cores}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=[*READINGS, *SCORES], default=[*READINGS, *SCORES])
    parser.add_argument("--bank", type=int, default=128_000, help="The larger bank. The other is a tenth of it.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-release", action="store_true", help="For a copy without git's history.")
    parser.add_argument("--out", type=Path, default=PUBLISHED)
    options = parser.parse_args()
    results = json.loads(options.out.read_text()) if options.out.exists() else {"rows": {}}
    results["hardware"] = in_own_process(hardware, options.device)  # CUDA must not start before a fork
    results["torch"] = torch.__version__
    results["pytorch-ood"] = pytorch_ood.__version__
    with tempfile.TemporaryDirectory() as folder:
        banks = {count: Path(folder, f"{count}.bin") for count in (options.bank // 10, options.bank)}
        for name in progress_bar("Measuring", options.rows, main=True):
            if name in READINGS:
                row = in_own_process(measure_reading, READINGS[name], Path(folder, name), options.device)
            else:
                row = score_row(name, banks, options.device, not options.no_release)
            results["rows"][name] = row
            options.out.write_text(json.dumps(results, indent=1) + "\n")
    for name, table in {"features": score_table(results), "reading": reading_table(results)}.items():
        print(table)
        if options.out.resolve() == PUBLISHED:
            (PUBLISHED.parent / "tables" / f"{name}.md").write_text(table, encoding="utf-8")


if __name__ == "__main__":
    main()
