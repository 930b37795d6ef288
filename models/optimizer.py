"""Muon (Jordan et al., 2024): momentum whose singular values are all set to about 1."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Orthogonalised steps for matrices and Adam's for the rest, scaled so that one rate serves both."""

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure and closure()
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    step = _step(weight.grad, self.state[weight])
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step, alpha=group["lr"])
        return loss


def _step(gradient: Tensor, state: dict[str, Any]) -> Tensor:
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
