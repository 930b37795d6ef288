"""Time to read one file, beside PyVista and pandas. Run with `python benchmarks/reading.py`."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyvista as pv

from shapezoo.geometry.files import from_points, read_shape, write_shape


def milliseconds(function, path):
    return 1e3 * np.median(timeit.repeat(partial(function, path), number=1, repeat=31))


def main():
    sphere = pv.Sphere(theta_resolution=50, phi_resolution=52)  # 5,000 faces
    sphere.clear_data()
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    print("| File | shapezoo, ms | Peer, ms |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("ply", "obj", "stl", "vtk", "vtp", "csv"):
            path = Path(folder) / f"shape.{suffix}"
            if suffix == "csv":
                write_shape(path, from_points(np.c_[np.cos(angles), np.sin(angles)].round(6), "closed"))
            else:
                sphere.save(path)
            ours = milliseconds(partial(read_shape, kind="closed"), path)
            peer = milliseconds(pd.read_csv if suffix == "csv" else pv.read, path)
            print(f"| {suffix.upper()} | {ours:.1f} | {peer:.1f} |")


if __name__ == "__main__":
    main()
