"""The four Laplacians, each as −div of a flux."""

from typing import Literal, get_args

import numpy as np

Operator = Literal["laplace_beltrami", "bochner", "hodge", "lichnerowicz"]
OPERATORS: tuple[str, ...] = get_args(Operator)
SCALAR = "laplace_beltrami"


def flux(gradient: np.ndarray, operator: str) -> np.ndarray:
    """Of N×d×C×… entries ∇_a u_b, where C is 1 for a function. The energy is the integral of ⟨∇u, flux⟩."""
    if operator == "lichnerowicz":
        return gradient + gradient.swapaxes(1, 2)
    if operator == "hodge":
        divergence = np.einsum("ab,ncc...->nab...", np.eye(gradient.shape[1]), gradient)
        return gradient - gradient.swapaxes(1, 2) + divergence
    return gradient


def fibres(frames: np.ndarray, operator: str) -> np.ndarray:
    """N×C×E: a basis for a field's value at each point. That is its frame, or for a function the number 1."""
    return np.ones((len(frames), 1, 1)) if operator == SCALAR else frames
