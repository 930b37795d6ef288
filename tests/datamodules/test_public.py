import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from shapezoo.datamodules import ShapeData, sets
from shapezoo.geometry import InputError
from shapezoo.geometry.topology import signature


@pytest.fixture(autouse=True)
def server(real_data, monkeypatch):
    """Every set's address leads to this machine."""
    handler = partial(SimpleHTTPRequestHandler, directory=real_data / "public")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=partial(server.serve_forever, 0.01), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, entry in sets.MANIFEST.items():
            monkeypatch.setitem(entry, "url", f"http://127.0.0.1:{server.server_port}/{name}/")
        yield
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "count", "kind", "outputs"),
    [
        ("cells", 650, "curve", 3),
        ("coca", 769, "curve", 8),
        ("passiflora", 3207, "curve", 40),
        ("hippocampus", 260, "surface", 0),
    ],
)
def test_sets_download_and_load(name, count, kind, outputs):
    data = ShapeData(name=name)
    cohort = data.cohort
    assert (len(cohort.names), cohort.intake.kind, len(cohort.targets.names)) == (count, kind, outputs)
    if name == "passiflora":
        plants = np.array(cohort.groups)
        assert not set(plants[data.parts["train"]]) & set(plants[data.parts["test"]])


def test_ventricles_are_two_welded_walls():
    found = sets.load_set("ventricles")
    assert len(found.shapes) == 1991
    assert signature(found.shapes[0]) == (2, 2)  # two discs


def test_other_columns():
    assert ShapeData(name="coca", target=["width", "length"]).cohort.targets.values.shape == (769, 2)
    with pytest.raises(InputError, match="it has treatment, cell_line"):
        ShapeData(name="cells", target="colour").train_dataloader()


def test_a_damaged_file_is_fetched_again_and_a_wrong_download_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEZOO_DATA", str(tmp_path))
    path = sets.fetch("cells") / "treatments.txt"
    good = path.read_bytes()
    path.write_text("cut short")
    assert (sets.fetch("cells") / path.name).read_bytes() == good
    path.unlink()
    monkeypatch.setitem(sets.MANIFEST["cells"]["files"], path.name, "0" * 64)
    with pytest.raises(InputError, match="could not fetch"):
        sets.fetch("cells")
    assert not path.exists()
