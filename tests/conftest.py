import os
import signal
import zipfile
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("SHAPEZOO_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()

# A run that a shell put in the background would ignore the Ctrl-C that some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache and off the network."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHAPEZOO_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("SHAPEZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.delenv("WANDB_MODE", raising=False)
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data. Without it a test skips, except in CI, where it fails."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real data at SHAPEZOO_TEST_DATA={DATA}")
    return DATA


@pytest.fixture(scope="session")
def real_folder(real_data, tmp_path_factory):
    """Unzip one of the real folders by name, once."""
    root = tmp_path_factory.mktemp("folders")

    def unzip(name):
        if not (root / name).exists():
            with zipfile.ZipFile(real_data / "folders" / f"{name}.zip") as archive:
                archive.extractall(root)
        return root / name

    return unzip
