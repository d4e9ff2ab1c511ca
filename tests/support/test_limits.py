"""Limits of memory, of disks and of devices end in a clear message, or in no failure at all."""

import errno
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image
from torch import nn

import interact_ood
from interact_ood import Grid, InputError
from interact_ood.support import memory
from interact_ood.support.precision import require_float64
from interact_ood.support.safe_files import write_text

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


def limited(limit, size, code):
    start = f"import resource; resource.setrlimit(resource.{limit}, ({size}, {size}))\n"
    return subprocess.run([sys.executable, "-B", "-c", start + code], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_limit_of_an_enclosing_cgroup_counts(line, folder, limit, used, monkeypatch):
    Path(folder).mkdir(parents=True)
    for name, text in {"own": line, f"{folder}/{limit}": "5000", f"{folder}/memory.stat": f"{used} 2000"}.items():
        Path(name).write_text(text)
    monkeypatch.setattr(memory, "_CGROUPS", Path())
    monkeypatch.setattr(memory, "_OWN_CGROUPS", Path("own"))
    assert memory.available_memory() == 3000


@on_linux
def test_a_limit_on_address_space_counts():
    code = "from interact_ood.support.memory import available_memory; print(available_memory())"
    assert 0 < int(limited("RLIMIT_AS", 1 << 30, code).stdout) < 1 << 30


def test_the_allocators_error_is_one_line(cli, monkeypatch):
    monkeypatch.setattr(interact_ood, "load_images", lambda *_, **__: torch.empty(1 << 60, dtype=torch.uint8))
    assert cli("attribute", code=1).stderr.startswith("Error: Out of memory")


@on_linux
def test_a_limit_on_file_size_names_the_file():
    arguments = ["attribute", "--model", "zoo:ce", "--players", "3", "--out", "big.h5"]
    result = limited("RLIMIT_FSIZE", 4096, f"from interact_ood_cli import main; main({arguments})")
    assert result.returncode == 1 and "big.h5" in result.stderr and "Traceback" not in result.stderr
    assert not Path("big.h5").exists()


def test_a_read_only_folder_names_the_file_and_not_its_stand_in(monkeypatch):
    def refuse(path, *_):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(OSError, match=r"Cannot write \(Permission denied\): 'table\.csv'"):
        write_text(Path("table.csv"), "")


def test_an_output_never_replaces_an_image(cli, checkpoint, images):
    Image.fromarray(images[0]).save("cat.png")
    before = Path("cat.png").read_bytes()
    options = ("--checkpoint", checkpoint, "--image", "cat.png", "--players", 3)
    cli("attribute", *options, "--out", "cat.h5")
    assert "cat.png" in cli("plot", "cat.h5", "--out", "cat.png", code=1).stderr
    assert "cat.png" in cli("stability", *options, "--out", "cat.png", code=1).stderr
    assert Path("cat.png").read_bytes() == before


def test_the_tf32_switches_stay_readable_and_come_back():
    def switches():
        return torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32

    before = switches()
    inside = set()
    layer = nn.Linear(192, 2)
    interact_ood.explain(
        lambda x: inside.add(switches()) or layer(x.flatten(1)), torch.randn(3, 8, 8), players=Grid(count=2)
    )
    assert (inside, switches()) == ({(False, False)}, before)


def test_a_device_without_float64_is_refused(monkeypatch):
    def zeros(*_, **__):
        raise TypeError("Cannot convert a MPS Tensor to float64")

    monkeypatch.setattr(torch, "zeros", zeros)
    with pytest.raises(InputError, match=r"mps cannot compute in float64.*device='cpu'"):
        require_float64(torch.device("mps"))
