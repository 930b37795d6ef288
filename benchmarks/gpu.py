"""Time the kernel sums on a CUDA card beside KeOps' usual formulation: python benchmarks/gpu.py [OUT.md]

A time is the median wall clock of whole calls, each followed by a wait for the card, after compiling. An
error is relative, in norm, against float64 on the same float32 inputs.
"""

import itertools
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

os.environ.setdefault("PYKEOPS_VERBOSE", "0")
os.environ.setdefault("KEOPS_VERBOSE", "0")

import keops_peer as peer
import torch
import triton
import triton.language as tl
from pykeops.torch import LazyTensor, Pm, Vi, Vj
from torch import Tensor
from torch.autograd import grad

from shapezoo.geometry import Shape, gauss_sum
from shapezoo.geometry.kernels import Backend, gauss_distance, gauss_gradients
from shapezoo.geometry.lddmm import shoot
from shapezoo.losses import ShapeBatch, VarifoldLoss

SIGMA = 0.3  # the shapes are about 3 across
FACES = (10_000, 100_000, 1_000_000)
BACKENDS: tuple[Backend, ...] = ("keops", "triton")
COLUMNS = ["usual KeOps, ms", "`keops`, ms", "`triton`, ms", "speed-up"]
Table = Iterator[Sequence[str]]


def seconds(call: Callable[[], object]) -> float:
    """Each caller has run its code before, so a first call that takes seconds is a fair sample."""
    times: list[float] = []
    while sum(times) < 2 and (len(times) < 5 or sum(times[1:]) < 0.3):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(usual: Callable[[], object], ours: Callable[[Backend], object], warm: bool = False) -> list[str]:
    """The `COLUMNS` of one task."""
    calls = [usual, *(partial(ours, backend) for backend in BACKENDS)]
    for call in [] if warm else calls:
        call()
    times = list(map(seconds, calls))
    return [*(f"{1e3 * t:,.{2 if t < 0.1 else 0}f}" for t in times), f"{times[0] / times[-1]:.1f}×"]


def errors(results: Sequence[Tensor], truths: Sequence[Tensor]) -> str:
    pairs = zip(results, truths, strict=True)
    return ", ".join(f"{float((result - truth).norm() / truth.norm()):.0e}" for result, truth in pairs)


def ring(cells: int, lobes: int, surface: bool = True) -> Shape:
    """A lobed torus of about that many triangles, or the closed curve that it is drawn round."""
    n, m = (round(math.sqrt(cells)), round(math.sqrt(cells) / 2)) if surface else (cells, 1)
    i, j = (index.flatten() for index in torch.meshgrid(torch.arange(n), torch.arange(m), indexing="ij"))
    u, v = 2 * math.pi * i / n, 2 * math.pi * j / m
    radius = 1 + 0.1 * (lobes * u).cos() + 0.4 * v.cos()
    points = torch.stack([radius * u.cos(), radius * u.sin(), 0.4 * v.sin()], 1).cuda()
    if not surface:
        return Shape.polyline(points[:, :2].contiguous(), closed=True)
    quads = torch.stack([(i + di) % n * m + (j + dj) % m for di, dj in ((0, 0), (1, 0), (1, 1), (0, 1))], 1)
    return Shape(points, torch.cat([quads[:, :3], quads[:, [0, 2, 3]]]))


def with_gradient(loss: Callable[..., Tensor], points: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    points = points.detach().requires_grad_()
    value = loss(points, *others)
    return value.detach(), grad(value, points)[0]


LOSSES = {backend: VarifoldLoss(SIGMA, backend=backend) for backend in BACKENDS}
USUAL = peer.keops_loss(SIGMA)


def our_step(a: Any, b: Any, backend: Backend) -> tuple[Tensor, Tensor]:
    return with_gradient(lambda points: LOSSES[backend](a.with_points(points), b), a.points)


def usual_step(a: Shape, b: Shape) -> tuple[Tensor, Tensor]:
    return with_gradient(USUAL, a.points, a.cells, b.points, b.cells)


def one_pair() -> Table:
    """Binet varifold loss with gradient, one pair of surfaces"""
    yield ["faces", *COLUMNS, "speed-up if KeOps keeps the target's term"]
    for faces in FACES:
        a, b = ring(faces, 3), ring(faces, 4)
        row = race(partial(usual_step, a, b), partial(our_step, a, b), warm=faces > FACES[0])
        kept = seconds(
            partial(with_gradient, peer.keops_loss_to(SIGMA, b.points, b.cells), a.points, a.cells)
        )
        yield [f"{faces:,}", *row, f"{kept / seconds(partial(our_step, a, b, 'triton')):.1f}×"]


def accuracy() -> Table:
    """Error of that value, and of its gradient, in float32"""
    yield ["faces", "diameters from the origin", "usual KeOps", "`keops`", "`triton`"]
    for faces, away in itertools.product(FACES, (0, 1000)):
        a, b = (
            shape.with_points(shape.points + 3 * away / 3**0.5) for shape in (ring(faces, 3), ring(faces, 4))
        )
        # The usual formulation is too slow in float64. Its own error shows that it agrees with this truth.
        truths = our_step(a.to(torch.float64), b.to(torch.float64), "triton")
        results = [usual_step(a, b), *(our_step(a, b, backend) for backend in BACKENDS)]
        yield [f"{faces:,}", f"{away:,}", *(errors(result, truths) for result in results)]


def ragged_batches() -> Table:
    """The same loss on a ragged batch of 256 pairs"""
    yield ["shapes", "both sides start from", *COLUMNS, "`triton` error"]
    yield from ragged_batch("curves of 50 to 300 segments", 50, 300, surface=False)
    yield from ragged_batch("surfaces of 200 to 1,000 faces", 200, 1000, surface=True)


def ragged_batch(name: str, least: int, most: int, surface: bool) -> Table:
    a, b = (
        [ring(n, lobes, surface) for n in torch.randint(least, most, (256,)).tolist()] for lobes in (3, 4)
    )

    def usual_loss() -> Callable[..., Tensor]:
        return peer.keops_batch_loss(SIGMA, *([shape.n_atoms for shape in side] for side in (a, b)), "cuda")

    def pack(shapes: list[Any]) -> tuple[Tensor, Tensor]:
        return peer.pack([shape.points for shape in shapes], [shape.cells for shape in shapes])

    loss, tensors, batches = usual_loss(), (*pack(a), *pack(b)), (ShapeBatch(a), ShapeBatch(b))
    truths = with_gradient(loss, *(t.double() if t.is_floating_point() else t for t in tensors))
    row = race(partial(with_gradient, loss, *tensors), partial(our_step, *batches))
    yield [name, "packed tensors", *row, errors(our_step(*batches, "triton"), truths)]
    leaves = [shape.points.requires_grad_() for shape in a]
    row = race(
        lambda: grad(loss(*pack(a), *pack(b)), leaves), lambda backend: grad(LOSSES[backend](a, b), leaves)
    )
    yield [name, "lists of shapes", *row, ""]


def lddmm() -> Table:
    """The LDDMM objective with gradient: ten Ralston steps on every vertex, then the varifold loss"""
    yield ["faces", "usual KeOps, ms", '`"auto"`, ms', "speed-up", "difference in value and gradient"]
    for faces in FACES[:2]:
        a, b = ring(faces, 3), ring(faces, 4)
        momenta = torch.randn_like(a.points) / len(a.points) ** 0.5 / 2
        objectives = peer.keops_objective(SIGMA, a.points, a.cells, b.points, b.cells), our_objective(a, b)
        usual, ours = (partial(with_gradient, objective, momenta) for objective in objectives)
        difference = errors(ours(), usual())
        slow, fast = seconds(usual), seconds(ours)
        yield [f"{faces:,}", f"{1e3 * slow:,.0f}", f"{1e3 * fast:,.0f}", f"{slow / fast:.1f}×", difference]


def our_objective(a: Shape, b: Shape) -> Callable[[Tensor], Tensor]:
    loss = VarifoldLoss(SIGMA)
    return lambda momenta: loss(a.with_points(shoot(a.points, momenta, SIGMA)[0]), b)


def sums() -> Table:
    """`gauss_sum` in 3D with three channels, as the energy Σ p·K(q, q)p of a flow"""
    yield ["points", "derivatives in q and p", *COLUMNS, "`triton` error"]
    gamma = Pm(3, 1)
    reductions = {
        dtype: (((-Vi(0, 3).sqdist(Vj(1, 3)) * gamma).exp() * Vj(2, 3)).sum_reduction(axis=1), factor)
        for dtype in (torch.float32, torch.float64)
        for factor in [torch.tensor([SIGMA**-2], dtype=dtype, device="cuda")]
    }

    def derivatives(q: Tensor, p: Tensor, order: int, backend: Backend | None = None) -> list[Tensor]:
        q, p = (tensor.detach().requires_grad_(order > 0) for tensor in (q, p))
        reduction, factor = reductions[q.dtype]
        result = gauss_sum(q, q, p, SIGMA, backend=backend) if backend else reduction(q, q, p, factor)
        for left in reversed(range(order)):
            of_q, of_p = grad((p * result).sum(), (q, p), create_graph=left > 0)
            result = of_q + of_p
        return [result]

    for points in (10_000, 100_000):
        q = ring(2 * points, 3).points
        p = torch.randn_like(q)
        for order, name in enumerate(("none", "first", "second")):
            task = partial(derivatives, q, p, order)
            error = errors(task("triton"), derivatives(q.double(), p.double(), order))
            yield [f"{points:,}", name, *race(task, task), error]


def training_sizes() -> Table:
    """Batches of 32 items of atoms in 3D, power 2"""
    yield ["atoms", "call", *COLUMNS]
    for rows, columns in ((256, 256), (1000, 500)):
        yield from training_size(rows, columns)


def training_size(rows: int, columns: int) -> Table:
    x, a, y, b = (torch.randn(32, n, 3, device="cuda") for n in (rows, rows, columns, columns))
    x.requires_grad_(), a.requires_grad_()
    options: dict[str, Any] = {"power": 2, "x_sizes": [rows] * 32, "y_sizes": [columns] * 32}

    def product(x: Tensor, a: Tensor, y: Tensor, b: Tensor) -> Tensor:
        x, a, y, b = map(LazyTensor, (x[:, :, None], a[:, :, None], y[:, None], b[:, None]))
        return ((-x.sqdist(y) * LazyTensor(factor)).exp() * (a | b) ** 2).sum(2).sum()

    def ours(function: Callable[..., Any], backend: Backend) -> Any:
        return function(*flat, SIGMA, backend=backend, **options)

    factor = torch.tensor([SIGMA**-2], device="cuda")
    flat = [tensor.detach().flatten(0, 1) for tensor in (x, a, y, b)]
    name = f"{rows:,} × {columns}"
    yield [
        name,
        "`gauss_gradients`",
        *race(lambda: grad(product(x, a, y, b), (x, a)), partial(ours, gauss_gradients)),
    ]
    leaves = [tensor.requires_grad_() for tensor in flat[:2]]
    row = race(
        lambda: grad(product(x, a, x, a) - 2 * product(x, a, y, b) + product(y, b, y, b), (x, a)),
        lambda backend: grad(ours(gauss_distance, backend).sum(), leaves),
    )
    yield [name, "`gauss_distance` with gradient", *row]


@triton.jit
def _exponentials(values, STEPS: tl.constexpr):
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(values + index)
    for _ in tl.range(STEPS, loop_unroll_factor=8):
        value = tl.exp2(-value)
    tl.store(values + index, value)


def limit() -> Table:
    """The gap to the card's limit on exponentials, at 300,000 × 300,000 pairs on `triton`"""
    yield ["kernel", "10¹² exponentials a second", "share of the limit"]
    values, steps = torch.rand(1 << 24, device="cuda"), 4096
    x, a = torch.randn(2, 300_000, 3, device="cuda")
    tasks = {
        "nothing but `exp2`": (
            lambda: _exponentials[(len(values) // 1024,)](values, steps),
            len(values) * steps,
        ),
        "`gauss_sum`": (lambda: gauss_sum(x, x, a, SIGMA, backend="triton"), len(x) ** 2),
        "`gauss_gradients`, power 2": (
            lambda: gauss_gradients(x, a, x, a, SIGMA, power=2, backend="triton"),
            len(x) ** 2,
        ),
    }
    rates = []
    for name, (call, count) in tasks.items():
        call()
        rates.append(count / seconds(call))
        yield [name, f"{rates[-1] / 1e12:.2f}", f"{rates[-1] / rates[0]:.0%}"]


TABLES = [one_pair, accuracy, ragged_batches, lddmm, sums, training_sizes, limit]


def report() -> Iterator[str]:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "triton", "pykeops"))
    yield f"## {torch.cuda.get_device_name()}\n\n{versions}."
    for table in TABLES:
        torch.manual_seed(0)
        yield f"\n### {table.__doc__}\n"
        for number, row in enumerate(table()):
            yield f"| {' | '.join(row)} |"
            if number == 0:
                yield "|---" * len(row) + "|"


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device.")
    lines = []
    for line in report():
        print(line, flush=True)
        lines.append(line + "\n")
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
