"""Compile exported tables, where LaTeX is installed."""

import shutil
import subprocess
from pathlib import Path

import pytest


def compile_tables(files):
    """Compile a document that has each file, and only the package that the docs ask for."""
    if not shutil.which("pdflatex"):
        pytest.skip("install pdflatex, with the package booktabs")
    body = "".join(f"\\input{{{Path(file).resolve().as_posix()}}}\n\\clearpage\n" for file in files)
    assert body
    preamble = r"\documentclass{article}\usepackage{booktabs}"
    Path("tables.tex").write_text(f"{preamble}\n\\begin{{document}}\n{body}\\end{{document}}\n", encoding="utf-8")
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "tables.tex"]
    result = subprocess.run(command, capture_output=True, timeout=300)
    log = Path("tables.log").read_text(errors="replace").splitlines()
    assert [line for line in log if line.startswith(("!", "Missing character"))] == []
    assert result.returncode == 0
