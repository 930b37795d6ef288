import pytest
import torch
from helpers import write_folder

from shapezoo.scripts.main import main


@pytest.fixture
def shapezoo(capsys, monkeypatch):
    """Run the command in this process. Returns what it printed, on both streams."""
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")  # so that it is taken back afterwards

    def run(*words, code=0):
        capsys.readouterr()
        status = main(list(map(str, words)))
        printed = "".join(capsys.readouterr())
        assert status == code, printed
        return printed

    return run


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    torch.manual_seed(0)
    return write_folder(tmp_path_factory.mktemp("leaves"), count=36, classes=("=1+1", "<b>$\\x$", "007"))


@pytest.fixture(scope="session")
def fit_words(leaves):
    return [
        "fit",
        "--config",
        "svarm",
        "--data.root",
        str(leaves),
        "--trainer.max_epochs",
        "24",
        "--trainer.accelerator",
        "cpu",
    ]


@pytest.fixture(scope="session")
def run(fit_words, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "leaves"
    assert main([*fit_words, "--out", str(out)]) == 0
    return out
