import hashlib
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from torchvision import datasets

from interact_ood import InputError, load_dataset
from interact_ood.datasets.downloads import DOWNLOADS, Download


@pytest.fixture
def served(tmp_path, monkeypatch):
    """CIFAR-10 of one image, on a loopback server that stands in for the official one."""
    Path("site/cifar-10-batches-bin").mkdir(parents=True)
    Path("site/cifar-10-batches-bin/test_batch.bin").write_bytes(bytes([7] * 3073))
    archive = Path("site/cifar.tar.gz")
    with tarfile.open(archive, "w:gz") as tar:
        tar.add("site/cifar-10-batches-bin", "cifar-10-batches-bin")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setitem(DOWNLOADS, "cifar10", Download(url, hashlib.md5(archive.read_bytes()).hexdigest()))
        yield archive
        server.shutdown()


def test_an_absent_set_is_downloaded_once(served):
    assert load_dataset("cifar10").labels.tolist() == [7]
    served.unlink()
    assert len(load_dataset("cifar10")) == 1
    assert [path.name for path in Path("data").iterdir()] == ["cifar-10-batches-bin"]


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(b"other")])
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(spoil, served):
    spoil(served)
    with pytest.raises(InputError, match=r"Put http://127.*cifar\.tar\.gz in .*data"):
        load_dataset("cifar10")
    assert not list(Path("data").iterdir())


def test_an_archive_put_there_by_hand_is_unpacked(served):
    with pytest.raises(InputError, match="Put http"):
        load_dataset("cifar10", download=False)
    Path("data").mkdir()
    served.rename(Path("data", served.name))
    assert len(load_dataset("cifar10", download=False)) == 1


def test_addresses_and_checksums_are_torchvisions():
    assert DOWNLOADS["cifar10"] == Download(datasets.CIFAR10.url, datasets.CIFAR10.tgz_md5)
    assert DOWNLOADS["cifar100"] == Download(datasets.CIFAR100.url, datasets.CIFAR100.tgz_md5)
    for split in ("train", "test"):
        assert DOWNLOADS[f"svhn {split}"] == Download(*datasets.SVHN.split_list[split][::2])
