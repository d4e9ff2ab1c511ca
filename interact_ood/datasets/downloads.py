"""Where the named sets come from."""

import socket
import tempfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from ..support.errors import InputError, brief, spell

_TIMEOUT = 30  # seconds of silence; torchvision sets none


@dataclass(frozen=True)
class Download:
    url: str
    md5: str

    @property
    def file(self) -> str:
        return self.url.rpartition("/")[2]


_CIFAR = "https://www.cs.toronto.edu/~kriz"
_SVHN = "http://ufldl.stanford.edu/housenumbers"
DOWNLOADS = {
    "cifar10": Download(f"{_CIFAR}/cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"),
    "cifar100": Download(f"{_CIFAR}/cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"),
    "svhn train": Download(f"{_SVHN}/train_32x32.mat", "e26dedcc434d2e4c54c9b2d4a06d8373"),
    "svhn test": Download(f"{_SVHN}/test_32x32.mat", "eb5a983be6a315427106f1b164d9cef3"),
}


def fetch(name: str, root: Path, allowed: bool) -> None:
    """Put a named set into `root`, whole or not at all. An archive that is already there is unpacked."""
    download = DOWNLOADS[name]
    by_hand = f"Put {download.url} in {root.resolve()}, or name the folder that has it with {spell('data_root')}."
    present = root / download.file
    if not allowed and not present.exists():
        raise InputError(f"{name} is not in {root}. {by_hand}")
    from torchvision.datasets.utils import check_integrity, download_url, extract_archive

    if present.exists() and not check_integrity(present, download.md5):
        raise InputError(f"{present} is damaged: its checksum is wrong. Delete it and try again.")
    timeout = socket.getdefaulttimeout()
    try:
        socket.setdefaulttimeout(timeout or _TIMEOUT)
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=root) as staging:
            file = present if present.exists() else Path(staging, download.file)
            if not file.exists():
                download_url(download.url, staging, download.file, download.md5)
            if download.file.endswith(".tar.gz"):
                extract_archive(file, staging, remove_finished=file != present)
            for result in Path(staging).iterdir():
                result.replace(root / result.name)
    except (OSError, RuntimeError, HTTPException) as error:
        raise InputError(f"Cannot download {name} ({brief(error)}). {by_hand}") from error
    finally:
        socket.setdefaulttimeout(timeout)
