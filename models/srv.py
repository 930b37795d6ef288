"""The Lightning module that learns the square-root velocity distance."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..geometry import InputError
from .base_module import Judged, ZooModule, seed_of
from .curves import CurveModel, apart
from .networks.srv import SRVNetwork
from .tasks import Compare
from .zoo import load_pretrained

_SIZES = ("width", "layers", "views", "channels", "modes")


class SRVNet(ZooModule):
    """Predict the elastic distance between closed plane curves. It takes its data from a `CurveData`.

    Args:
        width: Of the circular convolutions.
        layers: Their number.
        views: The parametrisations that each curve is compared in.
        channels: The features of a view that turn with the curve. As many others do not.
        modes: The highest Fourier order that is kept of them.
        lr: The highest learning rate. It rises over the first 5% of the steps, then falls to 0.
        weight_decay: Decoupled, as in AdamW.
        steps: About how long `shapezoo fit` trains when the trainer is given no limit.
        pretrained: A pretrained model or a run folder to fine-tune. It sets the network's sizes.
    """

    network = SRVNetwork
    tasks = ("compare",)
    model: CurveModel

    def __init__(
        self,
        width: int = 64,
        layers: int = 4,
        views: int = 2,
        channels: int = 16,
        modes: int = 7,
        lr: float = 1e-2,
        weight_decay: float = 0.01,
        steps: int = 1000,
        pretrained: str | None = None,
    ) -> None:
        super().__init__()

    def build(self, data: Any) -> None:
        for part in (part for part, rows in data.parts.items() if len(rows)):
            data.deal(part)  # a part that is too small ends the run now, and not after the training
        torch.manual_seed(seed_of())
        if (name := self.hparams["pretrained"]) is None:
            network = SRVNetwork(data.cohort.intake, 0, **{size: self.hparams[size] for size in _SIZES})
        elif isinstance(network := load_pretrained(name).network, SRVNetwork):
            network.intake = data.cohort.intake
        else:
            raise InputError(f"{name} is a {network.name}, and only another srv-net can be fine-tuned here")
        self.model = CurveModel(network, Compare()).train()

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if not self.trainer.training:
            return batch
        rows, points, distances = super().on_before_batch_transfer(batch, dataloader_idx)
        size = self.data.batch_size
        kept = torch.randperm(len(rows))[: size if len(rows) >= 2 * size else None]
        return augmented(points[kept]) if self.model.training else points[kept], distances[kept][:, kept]

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        points, distances = batch
        loss = (self.model.network(points) - distances).square().sum() / (len(points) * (len(points) - 1))
        self.log("train/loss", loss, batch_size=len(points))
        return loss

    def judge(self, batch: Any) -> None:
        rows, points, distances = batch
        codes = self.model.encode(points)
        guesses, truths = apart(self.model.compare(codes, codes)), apart(distances)
        losses = np.square(guesses - truths).mean(1).tolist()
        self.judged |= zip(rows.tolist(), map(Judged, guesses, truths, losses), strict=True)


def augmented(points: Tensor) -> Tensor:
    """Each curve resampled from another start, and turned. Half the time all are mirrored, which keeps their
    distances. The samples slide only a little, since more would cut corners and change those."""
    z = torch.view_as_complex(points)
    count, size = z.shape
    z = z.gather(1, (torch.arange(size) + torch.randint(size, (count, 1))) % size)
    slide = 0.1 * (2 * torch.rand(count, size) - 1)
    z = z + slide.abs() * (torch.where(slide > 0, z.roll(-1, 1), z.roll(1, 1)) - z)
    z = z * torch.exp(2j * math.pi * torch.rand(count, 1))
    return torch.view_as_real(z.flip(1).conj_physical() if torch.rand(()) < 0.5 else z)
