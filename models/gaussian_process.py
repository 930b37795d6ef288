"""Regression from the codes of a case by a Gaussian process. It also tests for linearity."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, get_args

import torch
from torch import Tensor

Response = Literal["linear", "affine", "nonlinear"]

_MOST_TUNED, _MOST_KEPT = 400, 4000  # cases
_BLOCK = 64  # rows of a kernel matrix. The terms that make it take ten times its memory


class GaussianProcess:
    """A Matérn kernel on the groups, times one on the inputs that suits the `response`.

    Its scales minimise the mean leave-one-out error, which has a closed form.

    Args:
        groups: B×K codes, each with a length scale of its own: the shape, and each parameter.
        inputs: B×A codes of the input fields.
        values: B×K, to be predicted.
        thorough: Tune it fully, as a baseline deserves. A rough tuning is enough to compare kernels.
        logs: Those of an earlier tuning, in place of a new one.

    Attributes:
        error: That error, in the units of the values.
    """

    def __init__(
        self,
        groups: Sequence[Tensor],
        inputs: Tensor,
        values: Tensor,
        response: Response = "nonlinear",
        thorough: bool = False,
        logs: Tensor | None = None,
    ) -> None:
        self.response, self.values = response, values[:_MOST_KEPT].double()
        self.codes = [code[:_MOST_KEPT].double() for code in (*groups, inputs)]
        self.sizes = [
            code.var(0, correction=0).sum().sqrt().clamp(min=1e-9) if code.numel() else 1
            for code in self.codes
        ]
        if logs is None:
            self._tune(thorough)
        else:
            self.logs = logs

    def _tune(self, thorough: bool) -> None:
        few = slice(None, None, 1 + (len(self.values) - 1) // _MOST_TUNED)
        tuned = [code[few] for code in self.codes]
        pairs, wanted = self._pairs(tuned, tuned), self.values[few]
        self.logs = torch.tensor(
            [-4.0] * (len(self.codes) - 1) + [-2, -1, 0, -10], dtype=torch.float64, requires_grad=True
        )
        optimizer = torch.optim.LBFGS(
            [self.logs],
            max_iter=40 if thorough else 12,
            tolerance_change=1e-7 if thorough else 1e-3,
            line_search_fn="strong_wolfe",
        )
        errors = []

        def closure() -> Tensor:
            optimizer.zero_grad()
            kernel = self._kernel(pairs)
            kernel = kernel + self._noise(kernel).expand(len(kernel)).diag()
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
            error = (inverse @ wanted / inverse.diagonal()[:, None]).square().sum(1).add(1e-30).sqrt().mean()
            errors.append(error.item())
            error.log().backward()
            return error.log()

        with torch.enable_grad():
            optimizer.step(closure)
        self.logs, self.error = self.logs.detach(), min(errors)

    @cached_property
    def _weights(self) -> Tensor:
        """The kernel matrix is the largest thing in a fit, so it is factorised where it lies."""
        lower = self.values.new_empty(len(self.values), len(self.values)).T  # by columns, as LAPACK has it
        for part, block in zip(lower.split(_BLOCK), self._blocks(self.codes), strict=True):
            part.copy_(block)
        lower.diagonal().add_(self._noise(lower))
        torch.linalg.cholesky(lower, out=lower)
        half = torch.linalg.solve_triangular(lower, self.values, upper=False)
        return torch.linalg.solve_triangular(lower.T, half, upper=True)

    def __call__(self, groups: Sequence[Tensor], inputs: Tensor) -> Tensor:
        return torch.cat([block @ self._weights for block in self._blocks([*groups, inputs])])

    def _blocks(self, codes: list[Tensor]) -> Iterator[Tensor]:
        """Rows of the kernel matrix between these cases and the kept ones."""
        for block in zip(*(code.double().split(_BLOCK) for code in codes), strict=True):
            yield self._kernel(self._pairs(block, self.codes))

    def _pairs(self, a: Sequence[Tensor], b: Sequence[Tensor]) -> Tensor:
        """The squared distances in each code, and then the inputs' products."""
        squares = [(torch.cdist(x, y) / size).square() for x, y, size in zip(a, b, self.sizes, strict=True)]
        return torch.stack(
            [*squares, a[-1] @ b[-1].T / self.codes[-1].square().sum(1).mean().clamp(min=1e-18)], 2
        )

    def _kernel(self, pairs: Tensor) -> Tensor:
        scales = self.logs.clamp(-20, 8).exp()
        (rate, bent, constant, _), inputs = scales[-4:], pairs[..., -1]
        if self.response != "linear":
            inputs = inputs + constant
        if self.response == "nonlinear":
            inputs = inputs + bent * _matern(rate * pairs[..., -2])
        return _matern(pairs[..., :-2] @ scales[:-4]) * inputs

    def _noise(self, kernel: Tensor) -> Tensor:
        return (self.logs[-1].clamp(max=8).exp() + 1e-10) * kernel.diagonal().mean()


def _matern(squares: Tensor) -> Tensor:
    r = (5 * squares + 1e-16).sqrt()
    return (1 + r + r * r / 3) * (-r).exp()


def find_response(groups: Sequence[Tensor], inputs: Tensor, values: Tensor) -> Response:
    """The simplest dependence on the inputs that predicts held-out cases as well as any."""
    # With hardly more distinct inputs than dimensions, every response fits a linear map.
    if len(inputs.round(decimals=3).unique(dim=0)) < 2 * (inputs.shape[1] + 1):
        return "nonlinear"
    errors: dict[Response, float] = {
        kind: GaussianProcess(groups, inputs, values, kind).error for kind in get_args(Response)
    }
    rounding = 1e-4 * float(values.norm(dim=1).mean())
    return next(kind for kind in errors if errors[kind] <= 1.03 * min(errors.values()) + rounding)
