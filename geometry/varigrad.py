"""VariGrad: a shape as a vector field on a fixed template."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .atoms import atoms, roots
from .kernels import gauss_gradients
from .varifold import Varifold


def template_varifold(points: Tensor, cells: Tensor) -> Varifold:
    """The Binet varifolds of B×V×D points on shared cells. Cells of one point make a cloud of mass 1."""
    sizes = (len(cells),) * len(points)
    if cells.shape[1] == 1:
        return Varifold(points.flatten(0, 1), points.new_full((sum(sizes), 1), len(cells) ** -0.5), 2, sizes)
    centres, vectors = atoms(
        points.index_select(1, cells.flatten()).view(-1, cells.shape[1], points.shape[2])
    )
    return Varifold(centres, roots(vectors), 2, sizes)


def sample_varifold(points: Tensor, directions: Tensor, masses: Tensor) -> Varifold:
    """The Binet varifolds of B×n atoms with unit directions."""
    vectors = directions * masses.sqrt()[..., None]
    return Varifold(points.flatten(0, 1), vectors.flatten(0, 1), 2, (points.shape[1],) * len(points))


def pullback(points: Tensor, cells: Tensor) -> Tensor:
    """The Jacobian of each cell's centre and vector in its own corners: M×(D+E)×(k·D), for a V×D template."""
    if cells.shape[1] == 1:
        return torch.eye(points.shape[1] + 1, points.shape[1]).expand(len(cells), -1, -1).contiguous()

    def atom(corners: Tensor) -> Tensor:
        centre, vector = atoms(corners)
        return torch.cat([centre, roots(vector)])

    return torch.func.vmap(torch.func.jacrev(atom))(points[cells]).flatten(2)


def varigrad(
    points: Tensor, cells: Tensor, jacobian: Tensor, shapes: Varifold, sigmas: Sequence[float]
) -> Tensor:
    """∇‖μ_template − μ_shape‖² in the template's vertices, less its own term: V×B×S×D for S widths.

    The term that is left out, ∇‖μ_template‖², is the same for every shape. `jacobian` is the `pullback`.
    """
    count, template = len(shapes.sizes), template_varifold(points[None], cells)
    x, a = template.centres.repeat(count, 1), template.vectors.repeat(count, 1)
    options = {"power": 2, "x_sizes": template.sizes * count, "y_sizes": shapes.sizes}
    gradients = [torch.cat(gauss_gradients(x, a, *shapes[:2], sigma, **options), 1) for sigma in sigmas]  # type: ignore[arg-type]
    of_cells = torch.stack(gradients, 1).unflatten(0, (count, -1)).transpose(0, 1).flatten(1, 2)
    of_corners = (of_cells @ jacobian).unflatten(2, (cells.shape[1], -1)).transpose(1, 2).flatten(0, 1)
    field = of_corners.new_zeros(len(points), *of_corners.shape[1:]).index_add(0, cells.flatten(), of_corners)
    return -2 * field.unflatten(1, (count, -1))
