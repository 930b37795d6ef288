"""Time to read one file, beside PyVista and pandas. Run with `python benchmarks/reading.py`."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyvista as pv

from shapezoo.geometry.files import read_shape


def milliseconds(function, path):
    repeat = 31 if path.stat().st_size < 10**6 else 5 if path.stat().st_size < 10**7 else 3
    return 1e3 * np.median(timeit.repeat(partial(function, path), number=1, repeat=repeat))


def compare(name, path, peer):
    ours = milliseconds(partial(read_shape, kind="closed"), path)
    print(f"| {name} | {ours:.1f} | {milliseconds(peer, path):.1f} |")


def main():
    print("| File | shapezoo, ms | Peer, ms |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for around, forms in ((50, "PLY OBJ STL VTK VTP"), (316, "OBJ STL text-STL")):
            sphere = pv.Sphere(theta_resolution=around, phi_resolution=around + 2)
            sphere.clear_data()
            for form in forms.split():
                sphere.save(path := Path(folder) / f"shape.{form[-3:].lower()}", binary="text" not in form)
                compare(f"{form.replace('-', ' ')}, {sphere.n_cells:,} faces", path, pv.read)
        path = Path(folder) / "shape.csv"
        for count, titles in ((100, 0), (10**5, 0), (10**6, 0), (10**5, 1), (10**6, 1)):
            points = np.random.default_rng(0).normal(size=(count, 2))
            np.savetxt(path, points, "%.6f", ",", header="A leaf\n" * titles + "x,y", comments="")
            name = f"CSV, {count:,} points" + " under a title" * titles
            compare(name, path, partial(pd.read_csv, skiprows=titles))


if __name__ == "__main__":
    main()
