"""The Lightning module of the `eells` recipe."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..geometry import InputError
from ..geometry.energies import Energy
from ..geometry.manifolds import Euclidean
from ..losses import EnergyLoss
from .base_module import Judged, ZooModule, seed_of
from .locate import Locate
from .maps import MapModel
from .networks.eells import Columns, EellsNetwork
from .optimizer import Soap


class Eells(ZooModule):
    """A smooth map between manifolds, trained on mean squared distance + weight × mean energy.

    Each epoch has a lower weight than the last, from a nearly geodesic map down to one that follows the
    noise. Cross-validation picks the epoch, and so the weight. The data comes from a `TableData`.

    Args:
        weight: Stop at this weight, which is for inputs scaled to a range of 1. 0 turns the penalty off.
        penalty: The energy of the map.
        folds: Of the cross-validation. All of them train at once, beside the network that sees everything.
        waves: The number of sinusoids that the network sees of its input. By default it follows the data.
        width: Of the two hidden layers.
        points: At which the energy is taken in each step.
        lr: The highest learning rate. It falls to 0 in each epoch, and shrinks with the validation error.
    """

    network, tasks, validations = EellsNetwork, ("manifold",), math.inf
    own_noise = False
    model: MapModel

    def __init__(
        self,
        weight: float | None = None,
        penalty: Energy = "eells",
        folds: int = 8,
        waves: int | None = None,
        width: int = 24,
        points: int = 64,
        lr: float = 0.3,
    ) -> None:
        super().__init__()
        if not (weight is None or 0 <= weight < math.inf) or points < 1:
            raise InputError(f"the weight must not be negative, nor the points below 1: {weight}, {points}")

    def build(self, data: Any) -> None:
        cohort, rows, folds = data.cohort, torch.from_numpy(data.parts["train"]), self.hparams["folds"]
        folds *= data.cross_validates
        if data.cross_validates and folds < 2 and (folds or self.hparams["weight"] is None):
            raise InputError("cross-validation needs at least 2 folds; with a given weight there may be 0")
        x, y = cohort.x[rows], cohort.y[rows]
        task, waves = Locate.of(cohort.values, y), self.hparams["waves"]
        waves = (
            min(max(len(x.unique(dim=0)) // 2, 24), 200 if x.shape[1] == 1 else 128)
            if waves is None
            else waves
        )
        torch.manual_seed(seed_of())
        network = EellsNetwork(
            Columns(cohort.inputs), len(task.names), waves=waves, width=self.hparams["width"], folds=folds
        )
        network.calibrate(x, task.outputs(y), _seen(data, folds), data.cloud)
        self.model = MapModel(network, task).train()

    def length(self, epoch: int) -> float:
        """Over which the map is smoothed in an epoch."""
        free = self._start * 2 ** (-epoch / 2)
        return max(free, (self.hparams["weight"] or 0) ** (1 / self._power))

    @property
    def _start(self) -> float:
        return float(self.model.network.coarsest)

    @property
    def _power(self) -> int:
        return 2 if self.hparams["penalty"] == "harmonic" else 4

    def weight(self, epoch: int) -> float:
        return 0.0 if self.hparams["weight"] == 0 else self.length(epoch) ** self._power

    def epochs(self, batches: int) -> int:
        """Down to the given weight, or to a length that neither the data nor the network resolves."""
        given, network = self.hparams["weight"], self.model.network
        last = given ** (1 / self._power) if given else float(network.finest) / 8
        return max(math.ceil(2 * math.log2(self._start / last)), 0) + 1 + 2 * bool(given)

    def on_train_start(self) -> None:
        data, network = self.data, self.model.network
        rows = torch.from_numpy(data.parts["train"])
        self._x, self._y = (
            network.scaled(data.cohort.x[rows].to(self.device)),
            data.cohort.y[rows].to(self.device),
        )
        seen = _seen(data, network.args["folds"]).to(self.device)
        self._shares = seen / seen.double().mean(1, keepdim=True)

    def on_train_epoch_start(self) -> None:
        self._length, self._weight = self.length(self.current_epoch), self.weight(self.current_epoch)
        self.trainer.optimizers[0].param_groups[0]["scale"] = self.model.network.amplitudes(self._length)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        network, task = self.model.network, self.model.task
        ranks, count = self.trainer.world_size, len(self._x)
        size, own = min(self.data.batch_size * ranks, count), slice(self.global_rank, None, ranks)
        rows = own if size == count else torch.randint(count, (size,), device=self.device)[own]
        x, fitted = self._x[rows], []

        def members(points: Tensor) -> Tensor:
            """At the energy's points, and at the data in the same pass."""
            values = task.points(network(torch.cat([x, points])))
            fitted.append(values[:, : len(x)])
            return values[:, len(x) :]

        # Half precision would drown the second differences.
        with torch.autocast(self.device.type, enabled=False):
            if self._weight:
                # Steps of random length, so that no wave can hide between their ends.
                steps = self._length / 4 * (1 + torch.rand(self.hparams["points"], device=self.device))
                energy = self._energy(members, steps.clamp(max=0.1))
            else:
                energy = members(x[:0]).sum()
            misses = task.manifold.squared_distance(self._y[rows], fitted[0])
        miss = (misses * self._shares[:, rows]).mean(0).sum() * (ranks / size)
        loss = (miss + self._weight * energy) / task.variance
        self.log("train/loss", loss, batch_size=len(x))
        return loss

    def _energy(self, f: Callable[[Tensor], Tensor], steps: Tensor) -> Tensor:
        """Of a map of the scaled inputs."""
        network, cloud = self.model.network, self.data.cloud
        loss = EnergyLoss(cloud or network.domain, self.model.task.manifold, self.hparams["penalty"])
        if cloud is None:
            return loss(f, self._places(), steps)
        areas = torch.from_numpy(cloud.cloud.spacing) ** cloud.dim
        rows = torch.multinomial(areas, len(steps), replacement=True)
        places = cloud.project(torch.from_numpy(cloud.cloud.points)[rows].to(self.device))
        unit = network.unit[0]
        return loss(lambda x: f(network.scaled(x)), places, steps.double() * unit) * unit**self._power

    def _places(self) -> Tensor:
        """Points spread evenly over the domain, and shifted at random."""
        network, count = self.model.network, self.hparams["points"]
        domain, device = network.domain, self.device
        if domain.dim > 3:  # a box of many dimensions is nearly all far from the data
            first, second = self._x[torch.randint(len(self._x), (2, count), device=device)]
            return domain.project(first.lerp(second, torch.rand(count, 1, device=device)))
        size = domain.shape[0]
        strides = (1.618034, 1.324718, 1.220744)[min(size, 3) - 1] ** -torch.arange(
            1.0, size + 1, device=device
        )
        even = (torch.arange(count, device=device)[:, None] * strides + torch.rand(size, device=device)) % 1
        box = network.scaled(network.low).lerp(network.scaled(network.high), even)
        if isinstance(domain, Euclidean):
            return box
        whole = torch.special.ndtri(even.clamp(1e-6, 1 - 1e-6))
        return domain.project(torch.where(network.reach > 1, whole, box))

    def judge(self, batch: Tensor) -> None:
        """A training row is judged by the member that has not seen it."""
        network, task, cohort, rows = self.model.network, self.model.task, self.data.cohort, batch.cpu()
        members = self.data.left_out_by(network.args["folds"])[rows]
        outputs = network(network.scaled(cohort.x[rows].to(self.device))).cpu()[
            members, torch.arange(len(rows))
        ]
        losses = task.losses(network, outputs, None, cohort.y[rows]).tolist()
        judged = map(Judged, task.predictions(network, outputs, None), cohort.y[rows].numpy(), losses)
        self.judged |= zip(rows.tolist(), judged, strict=True)

    def improves(self, loss: float) -> bool:
        epoch = min(self.current_epoch, self.trainer.fit_loop.epoch_progress.current.ready - 1)
        chosen = self.hparams["weight"] is not None or super().improves(loss)
        if chosen:
            self.model.about["weight"] = self.weight(max(epoch, 0))
        waited = (self.global_step - self._best.get("step", 0)) / self.data.steps
        past = not chosen and waited >= 2 and loss > 1.1 * self._best["loss"]
        self.trainer.should_stop |= past or epoch + 1 >= self.epochs(0)
        return chosen

    def configure_optimizers(self) -> Any:
        network = self.model.network
        groups: Any = [
            {"params": [network.first, network.direct]},
            {"params": [network.second, network.bias, network.last]},
        ]
        optimizer = Soap(groups, self.hparams["lr"])
        steps = math.ceil(self.data.steps / self.trainer.accumulate_grad_batches)

        def rate(step: int) -> float:
            error = min(self._best.get("loss", 0.25), 0.25) ** 0.5
            return error * min((step % steps + 1) / 3, 1 - step % steps / steps)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def _seen(data: Any, folds: int) -> Tensor:
    """Members × training rows."""
    left_out = data.left_out_by(folds)[data.parts["train"]]
    return (left_out != torch.arange(folds + 1)[:, None]) | (left_out == 0)
