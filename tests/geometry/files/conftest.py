import numpy as np
import pytest

from shapezoo.geometry import InputError
from shapezoo.geometry.files import read_shape


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    """Write text or bytes under a name, and return the path."""
    folder = tmp_path_factory.mktemp("files")

    def save(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return save


@pytest.fixture(scope="session")
def refusal():
    """The cause for which a file is refused, having checked that the message names the file."""

    def refusal(path, **options):
        with pytest.raises(InputError) as caught:
            read_shape(path, **options)
        assert str(caught.value).startswith(f"{path}: ")
        return str(caught.value).removeprefix(f"{path}: ")

    return refusal


@pytest.fixture(scope="session")
def enclosed():
    """The signed area within segments, or volume within triangles, which must be closed and oriented."""

    def enclosed(shape):
        points, cells = shape.points.double().numpy(), shape.cells.numpy()
        if shape.dim == 2:
            assert sorted(cells[:, 0]) == sorted(cells[:, 1]) == list(range(len(points)))
        else:
            sides = list(zip(cells.ravel().tolist(), np.roll(cells, -1, 1).ravel().tolist(), strict=True))
            assert len(set(sides)) == len(sides)
            assert set(sides) == {(b, a) for a, b in sides}
        return np.linalg.det(points[cells]).sum() / (2 if shape.dim == 2 else 6)

    return enclosed
