"""The Lightning modules that train the neural operators."""

import time
from typing import Any, Literal

import torch
from torch import Tensor

from ..geometry import InputError
from ..geometry.cases import with_progress
from ..geometry.pullback import Pulled, Transfer
from .base_module import Judged, ZooModule, seed_of
from .fields import FieldModel, Solve, Truth, find_given
from .gaussian_process import Response
from .networks.dimon import DimonNetwork
from .networks.operator import OperatorNetwork
from .optimizer import Soap

_TRAINING = ("lr", "weight_decay", "steps", "response")
_LEAST_CASES = 8
_CORE_STEPS = 200


class FieldModule(ZooModule):
    """It takes its data from a `FieldData`. The loss is the relative L2 error on the reference."""

    tasks = ("solve",)

    def __init__(self) -> None:
        super().__init__()
        self._train: Any = None
        self._began: float | None = None
        self._held: dict[int, tuple[Transfer, Pulled]] = {}

    def build(self, data: Any) -> None:
        cohort, rows = data.cohort, data.parts["train"].tolist()
        if len(rows) < _LEAST_CASES:
            raise InputError(
                f"too few cases: {len(rows)} are left to train on, and {_LEAST_CASES} are needed"
            )
        reference = data.reference()
        # All at once, so that every case that cannot be registered is named before any training.
        pulled = data.pulled(reference, [*rows, *data.parts["val"], *data.parts["test"]])
        train = pulled.select(slice(len(rows)))
        self._began = time.process_time()
        torch.manual_seed(seed_of())
        args = {key: value for key, value in self.hparams.items() if key not in _TRAINING}
        network = self.network(cohort.intake, len(cohort.intake.targets), **args)
        network.calibrate(reference, train, self.hparams.get("response"))
        given = find_given([cohort.case(row) for row in rows[:: 1 + len(rows) // 64]], cohort.intake)
        self.model = FieldModel(network, Solve([each.name for each in cohort.intake.targets], given))
        self.model.learn_limits(pulled.select(slice(len(rows) + len(data.parts["val"]))))
        self._prepare(train, rows)

    def _prepare(self, train: Pulled, rows: list[int]) -> None:
        network, train = self.model.network, train.to(self.device)
        places = torch.zeros(max(rows) + 1, dtype=torch.long)
        places[rows] = torch.arange(len(rows))
        self._train = [places], network.features(train), network.goals(train), [network.norms(train)]

    def on_train_start(self) -> None:
        if self._train is None:  # the model came from a checkpoint
            rows = self.data.parts["train"].tolist()
            self._prepare(self.data.pulled(self.model.network.reference, rows), rows)
        self._train = [[tensor.to(self.device) for tensor in tensors] for tensors in self._train]

    def _loss(self, places: Tensor) -> Tensor:
        features, goals, (norms,) = ([tensor[places] for tensor in tensors] for tensors in self._train[1:])
        with torch.autocast(places.device.type, enabled=False):  # the errors are below half precision's
            return (self.model.network.errors(features, goals) / norms).mean()

    def training_step(self, batch: Tensor, batch_idx: int) -> Tensor:
        loss = self._loss(self._train[0][0][batch])
        self.log("train/loss", loss, batch_size=len(batch))
        return loss

    def optimizer(self) -> torch.optim.Optimizer:
        return Soap(self.parameters(), self.hparams["lr"], self.hparams["weight_decay"])

    def export(self) -> Any:
        model = super().export()
        if self._began is not None:  # a resumed fit cannot tell
            model.about["cpu_seconds"] = round(time.process_time() - self._began, 1)
        return model

    def setup(self, stage: str) -> None:
        self._held = {}
        super().setup(stage)

    def on_validation_start(self) -> None:
        self._hold("val")

    def on_test_start(self) -> None:
        self._hold("test")

    def _hold(self, part: str) -> None:
        """Every rank takes all the rows, as they share the registering."""
        if rows := [row for row in self.data.parts[part].tolist() if row not in self._held]:
            reference = self.model.network.reference
            transfers, pulled = self.data.transfers(reference, rows), self.data.pulled(reference, rows)
            self._held |= {row: (transfers(row), pulled.select([k])) for k, row in enumerate(rows)}

    def judge(self, batch: Tensor) -> None:
        model, rows = self.model, batch.tolist()
        transfers, cases = zip(*map(self._held.get, rows), strict=True)
        solved = model.on_reference(Pulled(*map(torch.cat, zip(*cases, strict=True))))
        for row, transfer, values in zip(rows, transfers, solved, strict=True):
            pair = model.on_mesh(transfer, values), Truth.of(transfer.case, transfer.intake)
            self.judged[row] = Judged(*pair, model.task.judgement(*pair)[model.task.headline])


class Dimon(FieldModule):
    """DIMON as published: the sum of products of three tanh networks, of the shape, the data and the place.

    Args:
        width: Of the layers, and the number of products.
        depth: The number of hidden layers in each branch. The trunk has one more.
        code: What the shape's principal components are of. Meshes that correspond have no momenta.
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
        network, count = self.model.network, len(data.parts["train"])
        steps = min(_CORE_STEPS, self.hparams["steps"] // 2)

        def fit(core: list[torch.nn.Parameter]) -> None:
            optimizer = Soap(core, 0)
            for step in with_progress(range(steps), "Fitting the step"):
                optimizer.param_groups[0]["lr"] = 0.05 * min((step + 1) / 8, 1 - step / steps)
                optimizer.zero_grad()
                self._loss(torch.randperm(count)[:8]).backward(inputs=core)
                torch.nn.utils.clip_grad_norm_(core, 1)
                optimizer.step()
            optimizer.zero_grad()

        with torch.enable_grad():
            network.settle(*self._train[1:3], fit, lambda: self._loss(torch.arange(min(count, 64))).item())
        if not network.found["stepped"]:
            del self._train[1][2:]

    def optimizer(self) -> torch.optim.Optimizer:
        """The core's weights are physical constants, which must not decay."""
        core = self.model.network.core()
        others = [weight for weight in self.parameters() if not any(weight is each for each in core)]
        groups: Any = [{"params": others}, *[{"params": core, "weight_decay": 0.0}] * bool(core)]
        return Soap(groups, self.hparams["lr"], self.hparams["weight_decay"])

    def epochs(self, batches: int) -> int:
        return super().epochs(batches * (2 if self.model.network.intake.times else 1))
