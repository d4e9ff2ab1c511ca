"""Run an earlier commit's code, or today's, in another process with this interpreter's libraries."""

import compileall
import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
FOLDERS = ("interact_ood", "cli")


def install(commit: str | None, folder: Path) -> dict[str, str]:
    """Put a commit's packages, or else the checkout's, into a folder. Return the environment that imports them."""
    if commit is None:
        for name in FOLDERS:
            shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        archive = subprocess.check_output(["git", "archive", commit, *FOLDERS], cwd=REPOSITORY)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    (folder / "cli").rename(folder / "interact_ood_cli")
    compileall.compile_dir(folder, quiet=1)  # as pip does
    return {**os.environ, "PYTHONPATH": str(folder)}
