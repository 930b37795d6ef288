"""Optimizers that precondition each matrix of weights as a whole."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class _Preconditioned(torch.optim.Optimizer):
    """A group may hold a "scale": the sizes that its weights are expected to have, relative to each other."""

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    def direction(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        raise NotImplementedError

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure and closure()
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    state, scale = self.state[weight], group.get("scale")
                    step = (
                        self.direction(weight.grad, state)
                        if scale is None
                        else scale * self.direction(scale * weight.grad, state)
                    )
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step, alpha=group["lr"])
        return loss


class Muon(_Preconditioned):
    """Muon (Jordan et al., 2024): momentum whose singular values are all set to about 1.

    What is not a matrix takes Adam's steps, scaled so that one rate serves both.
    """

    def direction(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        if not state:
            state.update(count=0, mean=torch.zeros_like(gradient))
            if gradient.ndim != 2:
                state["square"] = torch.zeros_like(gradient)
        state["count"] += 1
        mean = state["mean"].lerp_(gradient, 0.1)
        if gradient.ndim == 2:
            return _orthogonalised(gradient.lerp(mean, 0.9)).mul_(0.2 * max(gradient.shape) ** 0.5)
        square = state["square"].lerp_(gradient.square(), 0.01)
        correction = (1 - 0.99 ** state["count"]) ** 0.5 / (1 - 0.9 ** state["count"])
        return mean.div(square.sqrt().add_(1e-12)).mul_(correction)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five steps of the quintic Newton–Schulz iteration, on the shorter side."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-20)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Soap(_Preconditioned):
    """SOAP (Vyas et al., 2024): Adam in the eigenbases of the gradients' row and column covariances.

    It suits small networks that have to be fitted closely. A weight of more than two dimensions is a batch of
    matrices. A side longer than 512, like a vector, keeps its own axes.
    """

    def direction(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        if not state:
            state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        count = state["count"] = state["count"] + 1
        sides = [axis for axis in (-2, -1) if gradient.ndim >= 2 and 1 < gradient.shape[axis] <= 512]
        for axis in sides:
            rows = gradient.movedim(axis, -2)
            covariance = rows @ rows.mT
            covariance = state[f"covariance{axis}"] = state.get(f"covariance{axis}", covariance).lerp(
                covariance, 0.05
            )
            if count <= 4 or count % 20 == 0:
                scale = covariance.diagonal(0, -2, -1).sum(-1)[..., None, None]
                old = state.get(f"basis{axis}")
                if old is None:
                    basis = torch.linalg.eigh((covariance / scale).nan_to_num(0, 0, 0))[1].flip(-1)
                else:  # one step of the power method, with the second moments carried over
                    basis = torch.linalg.qr((covariance / scale).nan_to_num(0, 0, 0) @ old + 1e-7 * old).Q
                    state["square"] = _along(state["square"], (basis.mT @ old).square(), axis)
                state[f"basis{axis}"] = basis
        both = torch.stack([gradient, state["mean"].lerp_(gradient, 0.1)])
        for axis in sides:
            both = _along(both, state[f"basis{axis}"].mT, axis)
        square = state["square"].lerp_(both[0].square(), 0.02)
        floor = (
            1e-5 * square.amax((-2, -1)[-square.ndim :], keepdim=True).sqrt() + 1e-30
            if square.ndim
            else 1e-30
        )
        step = both[1] / square.sqrt().add_(floor)
        for axis in sides:
            step = _along(step, state[f"basis{axis}"], axis)
        return step * ((1 - 0.98**count) ** 0.5 / (1 - 0.9**count))


def _along(tensor: Tensor, matrix: Tensor, axis: int) -> Tensor:
    return matrix @ tensor if axis == -2 else tensor @ matrix.mT
