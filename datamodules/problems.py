"""Four DIMON-style problems, generated from a seed into folders like a user's own."""

import hashlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..geometry import InputError, Shape, ranks, write_shape
from ..geometry.cache import cache_folder
from ..geometry.files import write_table
from ..geometry.files.coordinates import read_points
from ..geometry.files.faults import reading
from ..geometry.folders import shape_files
from ..geometry.pde import (
    meshing,
    solve_eikonal,
    solve_laplace,
    solve_potential_flow,
    solve_reaction_diffusion,
)
from ..geometry.progress import with_progress
from ..geometry.simplices import arrays, hat_gradients, volumes
from .sets import load_set

_VERSION = 1
TIMES = [k / 5 for k in range(1, 11)]


class Draft(NamedTuple):
    """A meshed case, with its input fields. `solve` gives the target fields."""

    mesh: Shape
    solve: Callable[[], dict]
    columns: dict[str, object] | None = None


class Problem(NamedTuple):
    drafts: Callable[[np.random.Generator, Path | None], Iterator[Draft]]
    cases: int
    inputs: list[str]
    targets: list[str]
    parameters: list[str]


def _waves(rng: np.random.Generator, angles: np.ndarray, sizes: dict[int, float]) -> np.ndarray:
    """A random Fourier series, with this standard deviation at each order."""
    return np.sum(
        [size * (complex(*rng.normal(size=2)) * np.exp(1j * k * angles)).real for k, size in sizes.items()], 0
    )


def _laplace(rng: np.random.Generator, source: Path | None) -> Iterator[Draft]:
    """The unit square, flowed by a random field of 32 numbers. The boundary values have 11."""
    grid, cells = arrays(meshing.square(33))
    controls = arrays(meshing.square(4))[0]
    rim, angles = (np.abs(grid - 0.5).max(1) == 0.5), np.angle((grid - 0.5) @ [1, 1j])

    def draft() -> Draft:
        points, pushes = grid, 0.07 * rng.normal(size=controls.shape)
        for _ in range(8):
            points = points + np.exp(-np.square(points[:, None] - controls).sum(2) / 0.5**2) @ pushes / 8
        values = rim * _waves(rng, angles, {k: 1 / (1 + k) for k in range(6)})
        mesh = Shape(points, cells, point_fields={"g": values})
        return Draft(mesh, lambda: {"u": solve_laplace(mesh, values)})

    while True:
        yield draft()


def _reaction(rng: np.random.Generator, source: Path | None) -> Iterator[Draft]:
    """Uneven annuli, each meshed on its own. The initial field is Gaussian, with correlation length 0.4."""
    angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)

    def draft() -> Draft:
        outer = rng.uniform(0.9, 1.1) * np.exp(_waves(rng, angles, {2: 0.06, 3: 0.04, 4: 0.02}) + 1j * angles)
        inner = rng.uniform(0.3, 0.45) * np.exp(_waves(rng, angles, {2: 0.06, 3: 0.03}) + 1j * angles)
        inner += complex(*rng.uniform(-0.1, 0.1, 2))
        points, cells = arrays(meshing.annulus(inner, outer, rng.uniform(0.032, 0.038), rng))
        phases = points @ rng.normal(size=(2, 128)) / 0.4 + rng.uniform(0, 2 * np.pi, 128)
        initial = 0.5 * np.cos(phases).sum(1) / 8
        mesh = Shape(points, cells, point_fields={"initial": initial})
        names = [f"u_{time}" for time in TIMES]
        return Draft(
            mesh, lambda: dict(zip(names, solve_reaction_diffusion(mesh, initial, TIMES).T, strict=True))
        )

    while True:
        yield draft()


def _activation(rng: np.random.Generator, source: Path | None) -> Iterator[Draft]:
    """Each ventricle is paced at one of seven places on its inner wall. Times are in milliseconds."""
    walls = load_set("ventricles").shapes
    surfaces, faces = np.stack([wall.points.numpy() for wall in walls]), arrays(walls[0])[1]
    # The two walls are the same grid, so their faces pair their points.
    inner, outer = np.split(faces, 2)
    kept, firsts, triangles = np.unique(inner, return_index=True, return_inverse=True)
    depths = np.linspace(0, 1, 5)

    def solid(surface: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        layers = surface[kept] + depths[:, None, None] * (surface[outer.ravel()[firsts]] - surface[kept])
        return arrays(meshing.prisms(layers, triangles.reshape(-1, 3)))

    mean, cells = solid(surfaces.mean(0))
    cells = np.where(volumes(mean, cells)[:, None] > 0, cells, cells[:, [1, 0, 2, 3]])
    depth, lining = depths.repeat(len(kept)), mean[: len(kept)]
    # The long axis is x, towards the apex. Three sites lie near the base and three half way down.
    turns = np.exp(1j * np.pi / 3 * np.arange(6))
    aims = np.r_[[[70, 0, 0]], np.c_[[-10, 25] * 3, 25 * turns.real, 25 * turns.imag]]
    sites = lining[np.linalg.norm(lining - aims[:, None], axis=2).argmin(1)]

    def draft(points: np.ndarray) -> Draft:
        paced = np.linalg.norm(mean - sites[rng.integers(len(sites))], axis=1) < 5
        mesh = Shape(points, cells, point_fields={"stimulus": paced.astype(float)})
        return Draft(
            mesh,
            lambda: {"activation": solve_eikonal(mesh, np.where(paced, 0, np.inf), _conduction(mesh, depth))},
        )

    for row in rng.permutation(len(surfaces)):
        points = solid(surfaces[row])[0]
        if volumes(points, cells).min() > 0:  # in some, the walls cross
            yield draft(points)


def _conduction(mesh: Shape, depth: np.ndarray) -> np.ndarray:
    """0.6 mm/ms along fibres that wind from 60° on the inner wall to −60° on the outer, and 0.25 across."""
    points, cells = arrays(mesh)
    across = np.einsum("mk,mkd->md", depth[cells], hat_gradients(points, cells))
    around = np.cross(across, [1.0, 0, 0])
    around, along = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (around, np.cross(across, around)))
    helix = np.pi / 3 * (1 - 2 * depth[cells].mean(1, keepdims=True))
    fibres = np.cos(helix) * around + np.sin(helix) * along
    return 0.25**2 * np.eye(3) + (0.6**2 - 0.25**2) * fibres[:, :, None] * fibres[:, None]


def _airfoils(rng: np.random.Generator, source: Path | None) -> Iterator[Draft]:
    """Distinct airfoils 6% to 24% thick, at −4° to 10°. The patches are the far field and the wall."""
    seen: list[np.ndarray] = []

    def draft(path: Path) -> Draft:
        with reading(path):
            outline = meshing.airfoil_outline(read_points(path))
        half = len(outline) // 2
        sides = [
            np.interp(np.linspace(0, 1, 50), s.real, s.imag) for s in (outline[half::-1], outline[half:])
        ]
        if not 0.06 <= (sides[0] - sides[1]).max() <= 0.24 or any(
            np.abs(sides - s).max() < 1e-3 for s in seen
        ):
            raise InputError("too thin, too thick, or a copy of another")
        count, angle = int(rng.integers(112, 145)), round(rng.uniform(-4, 10), 2)
        points, cells = arrays(meshing.airfoil(outline, count))
        seen.append(np.array(sides))
        patch = np.where(np.linalg.norm(points - [0.5, 0], axis=1) > 2.499, 1, 0)
        patch[:count] = 2
        mesh, stream = Shape(points, cells, point_fields={"patch": patch}), np.radians(angle)

        def solve() -> dict:
            flow = solve_potential_flow(mesh, np.arange(count), stream)
            return {
                "disturbance": flow.velocity.numpy() - [np.cos(stream), np.sin(stream)],
                "pressure": flow.pressure,
            }

        return Draft(mesh, solve, {"angle": angle, "airfoil": path.stem})

    paths = _outlines(source)
    for row in rng.permutation(len(paths)):
        try:
            yield draft(paths[row])
        except InputError:
            continue


def _outlines(source: Path | None) -> list[Path]:
    files = shape_files(source) if source and source.is_dir() else []
    if not (paths := sorted(path for path in files if path.suffix.lower() == ".dat")):
        raise InputError("the airfoil problem needs a folder of .dat outlines as its root")
    return paths


PROBLEMS = {
    "laplace": Problem(_laplace, 2400, ["g"], ["u"], []),
    "reaction": Problem(_reaction, 500, ["initial"], ["u"], []),
    "activation": Problem(_activation, 700, ["stimulus"], ["activation"], []),
    "airfoils": Problem(_airfoils, 600, [], ["disturbance", "pressure"], ["angle"]),
}


def generate(name: str, count: int | None = None, seed: int = 0, source: Path | None = None) -> Path:
    """The folder, in `SHAPEZOO_CACHE`, of a problem's solved cases and their `labels.csv`.

    Under `torch.distributed` all the ranks must call it. Each meshes every case, and solves its share.

    Args:
        name: laplace, reaction, activation or airfoils.
        count: Of the cases. The first ones are the same whatever it is.
        seed: Of all that is random.
        source: For airfoils, a folder of `.dat` outlines.
    """
    if name not in PROBLEMS:
        raise InputError(f"no problem is named {name!r}; there are {', '.join(PROBLEMS)}")
    count = count or PROBLEMS[name].cases
    key = hashlib.sha256(json.dumps([_VERSION, count, seed]).encode())
    for path in _outlines(source) if name == "airfoils" else []:
        key.update(path.read_bytes())
    folder = cache_folder() / "problems" / f"{name}-{key.hexdigest()[:12]}"
    paths = [folder / f"{k:04d}.vtu" for k in range(count)]

    def solve(wanted: set[Path]) -> list[dict[str, object]]:
        rows, drafts = [], PROBLEMS[name].drafts(np.random.default_rng(seed), source)
        for path in with_progress(paths, f"Solving {name}"):
            if (draft := next(drafts, None)) is None:
                raise InputError(f"there are too few shapes for {count} cases of {name}: {int(path.stem)}")
            if path in wanted and not path.exists():
                mesh = draft.mesh
                write_shape(path, Shape(mesh.points, mesh.cells, None, mesh.point_fields | draft.solve()))
            rows.append({"file": path.name, **(draft.columns or {})})
        return rows

    if all(ranks.gathered(all(path.exists() for path in [*paths, folder / "labels.csv"]))):
        return folder
    rows = solve(set(paths[ranks.rank() :: ranks.world_size()]))
    ranks.gathered(None)
    if missing := {path for path in paths if not path.exists()}:  # the nodes do not share their cache
        solve(missing)
    write_table(folder / "labels.csv", rows)
    return folder
