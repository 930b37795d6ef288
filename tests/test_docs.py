"""The snippets of the docs run, and imports go one way."""

import ast
import re
import shlex
from pathlib import Path

import pytest
from helpers import write_folder

from shapezoo.scripts.main import main

ROOT = Path(__file__).parents[1]
FRAGMENTS = ("files", "gpu")  # their snippets use the reader's own files and shapes
LEVELS = {"geometry": 0, "losses": 1, "datamodules": 2, "models": 2, "scripts": 3}


@pytest.mark.filterwarnings("ignore::lightning_fabric.utilities.warnings.PossibleUserWarning")
@pytest.mark.parametrize(
    "page",
    [
        page.stem
        for page in sorted(ROOT.glob("docs/*.md"))
        if b"```python" in page.read_bytes() and page.stem not in FRAGMENTS
    ],
)
def test_python_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(write_folder(tmp_path / "leaves").parent)
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")
    snippets = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text("utf-8"), re.DOTALL
    )
    assert snippets
    exec("\n".join(snippets), {})


def test_the_readmes_commands(tmp_path, monkeypatch):
    write_folder(tmp_path / "new", count=3)
    monkeypatch.chdir(write_folder(tmp_path / "leaves").parent)
    fit, predict = (
        shlex.split(line)
        for line in re.findall(r"^shapezoo (.*)", (ROOT / "README.md").read_text("utf-8"), re.M)
    )
    assert main([*fit, "--trainer.max_epochs=2", "--wandb.mode=disabled"]) == main(predict) == 0
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize("folder", LEVELS)
def test_imports_go_one_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        depth = len(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                assert LEVELS[node.module.partition(".")[0]] < LEVELS[folder], path
