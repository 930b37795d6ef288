"""What a backend is asked to compute."""

from typing import NamedTuple

from torch import Tensor

Sizes = tuple[int, ...]
Reduced = tuple[Tensor | None, Tensor | None]


class Problem(NamedTuple):
    """Two reductions over the j in the same batch item as i, with k_ij = exp(−|x_i − y_j|² / sigma²):

        sums_i    = Σ_j k_ij (a_i·b_j)^(power−1) b_j           N×E
        moments_i = Σ_j k_ij (a_i·b_j)^power (x_i − y_j)       N×D

    Up to constants they are the gradients of Σ_ij k_ij (a_i·b_j)^power in a and in x. `power` is 1 or 2,
    and `a` is None where it is not needed. The moments are taken on true differences, so they do not
    cancel for narrow kernels.

    A backend is a function `reduce(problem) -> (sums, moments)`, with None for a part that was not asked
    for. Its tensors are detached, contiguous and not empty, on one device, and all float32 or all float64.
    Single items of the batch may be empty.

    In a `dual` problem each row of x, y, a and b is followed by its rate of change, which doubles its
    length, and the results are the rates of change of both reductions, for power 1. Only the CPU's own
    backends take these.
    """

    x: Tensor
    y: Tensor
    a: Tensor | None
    b: Tensor
    sigma: float
    x_sizes: Sizes
    y_sizes: Sizes
    power: int
    with_sums: bool
    with_moments: bool
    dual: bool = False

    @property
    def dim(self) -> int:
        return self.x.shape[1] >> self.dual

    @property
    def channels(self) -> int:
        return self.b.shape[1] >> self.dual

    def filled(self, value: float) -> Reduced:
        """Results of the right shapes."""
        return (
            self.x.new_full((len(self.x), self.channels), value) if self.with_sums else None,
            self.x.new_full((len(self.x), self.dim), value) if self.with_moments else None,
        )
