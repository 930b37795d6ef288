"""The Lightning modules that train the neural operators."""

import time
from collections.abc import Callable, Iterable
from typing import Any, Literal

import torch
from torch import Tensor

from ..geometry import InputError
from ..geometry.progress import with_progress
from ..geometry.pullback import Pulled, Transfer
from ..geometry.ranks import world_size
from .base_module import Judged, ZooModule, seed_of
from .fields import FieldModel, Solve, Truth, find_given, find_offsets
from .gaussian_process import Response
from .networks.dimon import DimonNetwork
from .networks.fields import floored, joined
from .networks.operator import OperatorNetwork
from .optimizer import Soap

_TRAINING = ("lr", "weight_decay", "steps", "response")
_LEAST_CASES = 8
_CORE_STEPS = 200


class FieldModule(ZooModule):
    """It takes its data from a `FieldData`. The loss is the relative L2 error on the reference.

    Of more training cases than fit in memory, an even share sets the bases, and all are streamed.
    """

    tasks = ("solve",)
    own_noise = False

    def __init__(self) -> None:
        super().__init__()
        self._train: Any = None
        self._stream: Callable[[list[int]], Pulled] | None = None
        self._sources: Any = None
        self._began: float | None = None
        self._held: dict[int, tuple[Transfer, Pulled]] = {}

    def build(self, data: Any) -> None:
        cohort, rows = data.cohort, data.parts["train"].tolist()
        if len(rows) < _LEAST_CASES:
            raise InputError(
                f"too few cases: {len(rows)} are left to train on, and {_LEAST_CASES} are needed"
            )
        reference = data.reference()
        if reference.shared and self.hparams.get("code") == "momenta":
            raise InputError(
                "the meshes correspond, so none is registered and there are no momenta: "
                "use --model.code displacement"
            )
        # All at once, so that every case that cannot be registered is named before any training.
        load = data.puller(reference, [*rows, *data.parts["val"], *data.parts["test"]], shard=True)
        rows = data.few("train")
        self._began = time.process_time()
        torch.manual_seed(seed_of())
        args = {key: value for key, value in self.hparams.items() if key not in _TRAINING}
        network = self.network(cohort.intake, len(cohort.intake.targets), **args)
        network.calibrate(reference, data.pulled(reference, rows), self.hparams.get("response"))
        cases, intake = [cohort.case(row) for row in rows[:: 1 + len(rows) // 64]], cohort.intake
        task = Solve(
            [each.name for each in intake.targets], find_given(cases, intake), find_offsets(cases, intake)
        )
        self.model = FieldModel(network, task)
        self.model.learn_limits(map(load, data.pieces(rows + data.few("val"))))
        self._prepare(map(load, data.pieces(rows)), rows)

    def _prepare(self, pieces: Iterable[Pulled], rows: list[int]) -> None:
        network, places = self.model.network, torch.zeros(max(rows) + 1, dtype=torch.long)
        places[rows] = torch.arange(len(rows))
        features, goals, norms = zip(
            *(
                (network.features(piece), network.goals(piece), network.norms(piece))
                for piece in (piece.to(self.device) for piece in pieces)
            ),
            strict=True,
        )
        self._train = [places], joined(features), joined(goals), [floored(torch.cat(norms))]

    def on_train_start(self) -> None:
        rows, few = self.data.parts["train"].tolist(), self.data.few("train")
        load = self.data.puller(self.model.network.reference, rows, shard=True)
        if self._train is None:
            self._prepare(map(load, self.data.pieces(few)), few)
        self._stream = load if len(few) < len(rows) else None
        self._train = [[tensor.to(self.device) for tensor in tensors] for tensors in self._train]

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        batch = super().on_before_batch_transfer(batch, dataloader_idx)
        return self._stream(batch.tolist()) if self._stream and self.trainer.training else batch

    def _kept(self, places: Tensor) -> list[list[Tensor]]:
        return [[tensor[places] for tensor in tensors] for tensors in self._train[1:]]

    def _loss(self, features: list[Tensor], goals: list[Tensor], norms: list[Tensor]) -> Tensor:
        return (self.model.network.errors(features, goals) / norms[0]).mean()

    def training_step(self, batch: Tensor | Pulled, batch_idx: int) -> Tensor:
        network = self.model.network
        with torch.autocast(self.device.type, enabled=False):  # the errors are below half precision's
            if isinstance(batch, Pulled):
                norms = floored(network.norms(batch), self._train[3][0])
                parts = [network.features(batch), network.goals(batch), [norms]]
            else:
                parts = self._kept(self._train[0][0][batch])
            loss = self._loss(*parts)
        self.log("train/loss", loss, batch_size=len(parts[2][0]))
        return loss

    def optimizer(self) -> torch.optim.Optimizer:
        return Soap(self.parameters(), self.hparams["lr"], self.hparams["weight_decay"])

    def export(self) -> Any:
        model = super().export()
        if self._began is not None:  # a resumed fit cannot tell
            model.about["cpu_seconds"] = round(time.process_time() - self._began, 1)
        return model

    def setup(self, stage: str) -> None:
        self._held, self._sources = {}, None
        super().setup(stage)
        if world_size() > 1:  # the model is now the first rank's
            self._train = None

    def on_validation_start(self) -> None:
        self._register("val")

    def on_test_start(self) -> None:
        self._register("test")

    def _register(self, part: str) -> None:
        if self._sources is None:
            reference, rows = self.model.network.reference, self.data.parts[part].tolist()
            self._sources = [
                get(reference, rows, shard=True) for get in (self.data.transfers, self.data.puller)
            ]

    def truth(self, row: int) -> Truth:
        return Truth.of(self.data.cohort.case(row), self.model.network.intake)

    def judge(self, batch: Tensor) -> None:
        model, (transfer_of, load) = self.model, self._sources
        found = {row: self._held.get(row) or (transfer_of(row), load([row])) for row in batch.tolist()}
        if self.trainer.validating and len(self._held) < self.data.cohort.most // 8:
            self._held |= found
        transfers, cases = zip(*found.values(), strict=True)
        solved = model.on_reference(Pulled(*joined(cases)))
        for row, transfer, values in zip(found, transfers, solved, strict=True):
            pair = model.on_mesh(transfer, values), Truth.of(transfer.case, transfer.intake)
            cells = model.task.judgement(*pair)
            self.judged[row] = Judged(*pair, cells[model.task.headline], cells)


class Dimon(FieldModule):
    """DIMON as published: the sum of products of three tanh networks, of the shape, the data and the place.

    Args:
        width: Of the layers, and the number of products.
        depth: The number of hidden layers in each branch. The trunk has one more.
        code: What the shape's principal components are of. Momenta need meshes that do not correspond.
        sharpness: A factor on the first weights of the trunk, which lets it see fine detail sooner.
        shape_modes: The most principal components of the shapes.
        input_modes: The same for the input fields.
        lr: The highest learning rate.
        weight_decay: Decoupled, as in AdamW.
        steps: About how long `shapezoo fit` trains when the trainer is given no limit.
    """

    network = DimonNetwork

    def __init__(
        self,
        width: int = 128,
        depth: int = 3,
        code: Literal["displacement", "momenta"] = "displacement",
        sharpness: float = 3.0,
        shape_modes: int = 32,
        input_modes: int = 64,
        lr: float = 3e-3,
        weight_decay: float = 0.01,
        steps: int = 3000,
    ) -> None:
        super().__init__()


class Operator(FieldModule):
    """A shape-blind linear map, corrected by a gated network and by learned steps in a reduced space.

    Args:
        response: How the targets depend on the input fields. By default it is found from the data.
        modes: The most modes of the targets. By default 256, or 96 for a time series.
        sites: At which a step sees the field.
        width: Of the gated network.
        depth: Its number of blocks.
        shape_modes: The most principal components of the shapes.
        input_modes: The same for the input fields.
        lr: The highest learning rate.
        weight_decay: Decoupled, as in AdamW.
        steps: About how long `shapezoo fit` trains when the trainer is given no limit. A time series, each
            of whose steps runs through all its frames, takes half as many.
    """

    network = OperatorNetwork

    def __init__(
        self,
        response: Response | None = None,
        modes: int | None = None,
        sites: int = 384,
        width: int = 128,
        depth: int = 3,
        shape_modes: int = 48,
        input_modes: int = 64,
        lr: float = 1e-2,
        weight_decay: float = 0.2,
        steps: int = 1500,
    ) -> None:
        super().__init__()

    def build(self, data: Any) -> None:
        super().build(data)
        network, count = self.model.network, len(data.few("train"))
        steps = min(_CORE_STEPS, self.hparams["steps"] // 2)

        def fit(core: list[torch.nn.Parameter]) -> None:
            optimizer = Soap(core, 0)
            for step in with_progress(range(steps), "Fitting the step"):
                optimizer.param_groups[0]["lr"] = 0.05 * min((step + 1) / 8, 1 - step / steps)
                optimizer.zero_grad()
                self._loss(*self._kept(torch.randperm(count)[:8])).backward(inputs=core)
                torch.nn.utils.clip_grad_norm_(core, 1)
                optimizer.step()
            optimizer.zero_grad()

        with torch.enable_grad():
            some = torch.arange(min(count, 64))
            network.settle(*self._train[1:3], fit, lambda: self._loss(*self._kept(some)).item())
        if not network.found["stepped"]:
            del self._train[1][2:]

    def on_validation_start(self) -> None:
        super().on_validation_start()
        if self.model.network.found.get("blended") and self.trainer.state.fn == "fit":
            self.model.network.weigh(self._sources[1](self.data.few("val")).to(self.device))

    def optimizer(self) -> torch.optim.Optimizer:
        """The core's weights are physical constants, which must not decay."""
        core = self.model.network.core()
        others = [weight for weight in self.parameters() if not any(weight is each for each in core)]
        groups: Any = [{"params": others}, *[{"params": core, "weight_decay": 0.0}] * bool(core)]
        return Soap(groups, self.hparams["lr"], self.hparams["weight_decay"])

    def epochs(self, batches: int) -> int:
        return super().epochs(batches * (2 if self.model.network.intake.times else 1))
