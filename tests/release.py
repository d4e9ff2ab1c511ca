"""What programs can rely on: public names, signatures, commands, options and the keys of --json.

    python tests/release.py COMMIT

records them in stored/releases/COMMIT.json. Do that once for each release, and never again for an earlier one.
"""

import contextlib
import dataclasses
import inspect
import json
import shutil
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from click.testing import CliRunner
from interact_ood_cli import main

import interact_ood

STORED = Path(__file__).parent / "stored"
_GAME = "--players 5 --limit 4"
_SETS = "--dataset many.npz --near near.npy --far far.npy"
# In this order, since later ones read what earlier ones write.
COMMANDS = {
    "attribute": f"attribute --model zoo:ce --dataset many.npz {_GAME} --out ce.h5",
    "attribute oe": f"attribute --model zoo:oe --dataset many.npz {_GAME} --out oe.h5",
    "attribute near": f"attribute --model zoo:ce --dataset near.npy {_GAME} --out near.h5",
    "attribute far": f"attribute --model zoo:ce --dataset far.npy {_GAME} --out far.h5",
    "attribute a shard": f"attribute --model zoo:ce --dataset many.npz {_GAME} --out part.h5 --shard 0/2",
    "merge": "merge part.h5",
    "plot": "plot ce.h5 oe.h5",
    "compare": "compare ce.h5 oe.h5",
    "ood": "ood --id ce.h5 --near near.h5 --far far.h5",
    "decompose": "decompose ce.h5 --m1 0.2 --m2 0.8",
    "sparsity": "sparsity ce.h5",
    "indices": "indices ce.h5",
    "stability": "stability --model zoo:ce --dataset many.npz --players 3 --limit 2 --draws 1",
    "train": "train --method ce --model resnet8 --dataset set.npz --epochs 1 --validation 0.25 --out trained",
    "evaluate": f"evaluate --model zoo:ce {_SETS}",
    "spectral toy": "spectral toy --out toy.csv",
    "spectral theory": "spectral theory --adjacency a.npy --q q.npy --ood a.npy --p 0.1 --k 2",
    "spectral probe": f"spectral probe --checkpoint zoo:spectral-unlabeled zoo:spectral-labeled {_SETS}",
    "spectral connectivity": f"spectral connectivity --unlabeled zoo:spectral-unlabeled --labeled zoo:ce {_SETS}",
    "study plan": "study study.toml --dry-run",
    "study": "study cpu.toml --report-only",
    "merge results": "merge results --out merged",
}


def _parameters(function):
    return [
        [
            one.name,
            one.kind.name,
            "required" if one.default is one.empty and "VAR" not in one.kind.name else repr(one.default),
        ]
        for one in inspect.signature(function).parameters.values()
    ]


def library():
    """The parameters of every public function, constructor and method, and None for other attributes."""
    found = {}
    for name in interact_ood.__all__:
        public = getattr(interact_ood, name)
        is_class = inspect.isclass(public)
        found[name] = None if is_class and issubclass(public, Exception) else _parameters(public)
        for owner in reversed(public.__mro__) if is_class else ():
            if owner.__module__.startswith("interact_ood"):
                fields = [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
                for key in (*fields, *vars(owner)):
                    if not key.startswith("_") or key in ("__call__", "__getitem__", "__len__"):
                        member = getattr(public, key, None)
                        is_method = inspect.isfunction(member) or inspect.ismethod(member)
                        found[f"{name}.{key}"] = _parameters(member) if is_method else None
    return found


def options(command=main, path="interact-ood"):
    """Every command's options and arguments."""
    found = {path: None}
    for place, one in enumerate(command.params):
        default = one.default if isinstance(one.default, str | int | float | list) else None
        for flag in (*one.opts, *one.secondary_opts) if isinstance(one, click.Option) else [f"argument {place}"]:
            found[f"{path} {flag}"] = {
                "flag": getattr(one, "is_flag", False),
                "default": default or None,
                "required": one.required,
                "several": one.multiple or one.nargs < 0,
                "choices": list(getattr(one.type, "choices", [])),
            }
    for name, inner in getattr(command, "commands", {}).items():
        found |= options(inner, f"{path} {name}")
    return found


def write_inputs():
    shutil.copytree(STORED / "format-1", ".", dirs_exist_ok=True)
    experiments = Path(__file__).parents[1] / "experiments"
    shutil.copytree(experiments / "results" / "cpu", "cpu-results", ignore=shutil.ignore_patterns("*_seed[12].json"))
    Path("cpu.toml").write_text((experiments / "cpu.toml").read_text().replace("results/cpu", "cpu-results"))
    Path("study.toml").write_text(Path("study.toml").read_text().replace('"far.npy"', '"near.npy"'))
    rng, labels = np.random.default_rng(0), np.arange(70) % 10
    pixels = rng.integers(0, 256, (4, 70, 32, 32, 3), dtype="u1")
    np.savez("many.npz", x_train=pixels[0], y_train=labels, x_test=pixels[1], y_test=labels)
    views = rng.random((6, 6))
    for name, array in {"near": pixels[2], "far": pixels[3] // 2, "a": views.T @ views, "q": views[:, :2]}.items():
        np.save(name, array)


def _key_paths(value, path=""):
    if isinstance(value, list):
        return {found for item in value for found in _key_paths(item, f"{path}[]")}
    items = value.items() if isinstance(value, dict) else ()
    return {found for key, item in items for found in _key_paths(item, f"{path}.{key}") or [f"{path}.{key}"]}


def json_keys():
    """Runs every command in the working folder."""
    write_inputs()
    found = {}
    for name, line in COMMANDS.items():
        result = CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        found[name] = sorted(_key_paths(json.loads(result.stdout)))
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        parts = {"library": library(), "options": options(), "json": json_keys()}
    lines = (
        ",\n".join(f"{json.dumps(key)}: {json.dumps(one)}" for key, one in part.items()) for part in parts.values()
    )
    text = ",\n".join(f'"{name}": {{\n{block}\n}}' for name, block in zip(parts, lines, strict=True))
    with (STORED / "releases" / f"{sys.argv[1]}.json").open("x") as file:
        file.write(f"{{{text}}}\n")
