"""Whatever happens to a file, reading it gives a shape or an InputError, and prints nothing."""

import random
from contextlib import suppress

import nibabel
import nrrd
import numpy as np
import pytest
import pyvista as pv
from PIL import Image

from shapezoo.geometry import InputError
from shapezoo.geometry.files import read_shape, write_shape

pytestmark = pytest.mark.filterwarnings("error")

COUNTED = [
    f"{mode}.{suffix}" for mode in ("text", "binary") for suffix in ("ply", "stl", "vtk", "vtp", "vtu")
]
COUNTED += [
    "ours.off",
    "ours.vtk",
    "mask.nii",
    "mask.nii.gz",
    "mask.nrrd",
    "mask.png",
    "mask.tif",
    "mask.bmp",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    sphere = pv.Sphere(theta_resolution=4, phi_resolution=4)
    sphere.clear_data()
    boxes = pv.ImageData(dimensions=(3, 2, 2)).cast_to_unstructured_grid()
    for name in COUNTED[:10]:
        (boxes if name.endswith("vtu") else sphere).save(folder / name, binary=name.startswith("binary"))
    for suffix in ("off", "vtk", "obj"):
        write_shape(folder / f"ours.{suffix}", read_shape(folder / "binary.ply"))
    (folder / "ours.csv").write_text('Leaf\nid;"x";y\n1;0,5;1\n2;1,5;2\n3;2;-1\n')
    mask = np.pad(np.full((3, 3, 3), 255, "u1"), 1)
    for name in ("mask.nii", "mask.nii.gz"):
        nibabel.save(nibabel.Nifti1Image(mask, np.eye(4)), folder / name)
    nrrd.write(str(folder / "mask.nrrd"), mask, {"space": "LPS", "space directions": np.eye(3)})
    for suffix in ("png", "tif", "bmp"):
        Image.fromarray(mask[2]).save(folder / f"mask.{suffix}")
    return folder


@pytest.mark.parametrize("name", COUNTED)
def test_a_truncated_file_never_gives_part_of_a_shape(folder, save, capfd, name):
    data, whole = (folder / name).read_bytes(), read_shape(folder / name)
    # Nothing betrays a cut within the last number of a text, or a legacy VTK file's between points and cells.
    for size in random.Random(0).sample(range(len(data) - 6), 40):
        with suppress(InputError):
            shape = read_shape(save(name, data[:size]))
            assert shape.points.equal(whole.points)
            assert (name.endswith("vtk") and shape.cells is None) or shape.cells.equal(whole.cells)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", [*COUNTED, "ours.obj", "ours.csv"])
def test_damage_never_crashes(folder, save, capfd, name):
    data, rng = (folder / name).read_bytes(), random.Random(0)
    for _ in range(60):
        at = rng.randrange(len(data))
        junk = rng.choice([b"", b"9", b"-", b"999999999", b"\xff", b"\0", b" ", b"\n", b'"', b"nan"])
        with suppress(InputError):
            read_shape(save(name, data[:at] + junk + data[at + 1 :]))
    assert capfd.readouterr() == ("", "")
