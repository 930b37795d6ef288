"""The Lightning module of learned registration."""

from collections.abc import Sequence
from typing import Any, Literal

from torch import Tensor

from .module import ShapeModule
from .networks.lddmm import LDDMMNetwork


class LDDMMNet(ShapeModule):
    """Predict a diffeomorphism from one template to any shape, in a forward pass.

    The encoder is that of `VariGradAutoencoder`, and so are the arguments that are not listed here.

    Args:
        sigma: The width of the deformation's kernel, in radii of the shape.
        stiffness: The weight of the geodesic's energy. More gives a smoother map and a looser fit.
        refinements: The layers that correct the momenta by the gradient of what is left to fit.
        flow_steps: Of the integrator in training. A prediction takes more if it could fold otherwise.
        loss_sigmas: The widths of the varifold loss. All but the finest train only the code.
        modes: The smoothest functions on the template. They carry the features and the momenta.
    """

    network = LDDMMNetwork
    tasks = ("deform",)

    def __init__(
        self,
        sigma: float = 0.3,
        stiffness: float = 3e-4,
        refinements: int = 4,
        flow_steps: int = 2,
        latent: int = 96,
        pose: Literal["auto", "given", "rigid"] = "auto",
        sigmas: Sequence[float] = (0.12, 0.3),
        loss_sigmas: Sequence[float] = (0.15, 0.4),
        vertices: int = 400,
        width: int = 16,
        layers: int = 1,
        channels: int = 3,
        modes: int = 128,
        atoms: int = 1024,
        distortion: float = 0.06,
        lr: float = 2e-2,
        weight_decay: float = 0.01,
        steps: int = 300,
        **kwargs: Any,
    ) -> None:
        super().__init__(lr=lr, weight_decay=weight_decay, steps=steps, **kwargs)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        network: Any = self.model.network
        losses = network.objective(batch[0])
        self.log("train/loss", losses.mean(), batch_size=len(losses))
        return losses.mean()
