"""A trained model of shapes, as users hold it."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from ..geometry import InputError, Shape
from ..geometry.batch import Atoms
from ..geometry.files import from_points
from ..geometry.files.faults import naming
from ..geometry.measure import Sample
from ..geometry.precision import in_float32
from .networks.base import Network
from .novelty import Novelty
from .tasks import Classify, Task
from .trained import Trained

if TYPE_CHECKING:
    from ..geometry.lddmm import Flow, Match

Input = Shape | str | os.PathLike[str] | np.ndarray | Tensor
Inputs = Input | Iterable[Input]

BATCH = 4  # shapes at a time: more would only push the features out of the CPU's cache


class Result(NamedTuple):
    """All that a model has to say of one shape."""

    prediction: Any
    output: Tensor
    embedding: Tensor
    warning: str


class Model(Trained):
    """A model of shapes.

    Its methods take `Shape`s, paths of files, or N×D arrays that are read like the training set's coordinate
    tables. One of them alone counts as a list of one.
    """

    network: Network
    task: Task

    def __init__(self, network: Network, task: Task, about: dict[str, Any] | None = None) -> None:
        super().__init__(network, task, about)
        self.novelty = Novelty()

    def probe(self) -> Tensor:
        return next(self.run([self.network.probe()])).output

    def predict(self, shapes: Inputs) -> Any:
        """A list of class names; a tensor of N or N×K quantities; or a list of deformed templates."""
        return self.task.gathered([result.prediction for result in self._results(shapes)])

    def probabilities(self, shapes: Inputs) -> Tensor:
        """N×C, in the order of `classes`."""
        count = len(self.classes)
        return torch.cat([torch.empty(0, count), *(r.output.softmax(0)[None] for r in self._results(shapes))])

    def embed(self, shapes: Inputs) -> Tensor:
        """N×E features from before the last layer; the autoencoder's codes."""
        return torch.stack([result.embedding for result in self._results(shapes)])

    def warnings(self, shapes: Inputs) -> list[str]:
        """For each shape, how it is unlike the training data, or "" if it is not."""
        return [result.warning for result in self._results(shapes)]

    @in_float32()
    def contributions(self, shape: Input) -> Tensor:
        """For each cell, how the decision moves as mass is added there, for a whole shape's worth of mass.

        The decision is the log-odds of the predicted class, or the first quantity. The values are densities,
        so they do not depend on the size of the cells, and they average to about 0 over the shape.
        """
        from scipy.spatial import KDTree

        shape = self.shape(shape)
        atoms = Atoms.stack([self.sample(shape)])
        view = self._view(atoms)
        with torch.enable_grad():
            factors = torch.ones_like(view.weights, requires_grad=True)
            weights = view.weights * factors
            decision = self.task.decision(self.network(view._replace(weights=weights / weights.sum()))[0])
            if decision is None:
                raise InputError(f"a model that is trained to {self.task.name} makes no decision to explain")
            shares = torch.autograd.grad(decision, factors)[0][0].cpu().numpy()
        places = shape.points.detach().cpu().double()
        places = places if shape.cells is None else places[shape.cells.cpu()].mean(1)
        near = KDTree(view.points[0].cpu()).query(
            (places - atoms.centre) / atoms.radius, min(4, len(shares))
        )[1]
        near = near.reshape(len(places), -1)
        return torch.from_numpy(shares[near].sum(1) / view.weights[0].cpu().numpy()[near].sum(1))

    @in_float32()
    def flow(self, shape: Input) -> tuple[Shape, "Flow"]:
        """Of an lddmm-net: its template at the shape's place, size and pose, and the flow from it."""
        if not hasattr(self.network, "placed_flow"):
            raise InputError(f"{self.network.name} predicts no flow; lddmm-net does")
        atoms = Atoms.stack([self.sample(shape)])
        with torch.no_grad():
            return cast(Any, self.network).placed_flow(self._view(atoms), atoms)

    def register(self, shape: Input, **settings: Any) -> "Match":
        """`geometry.lddmm.register` from the template to the shape, with `flow` as its warm start."""
        shape, network = self.shape(shape), cast(Any, self.network)
        template, flow = self.flow(shape)
        return network.register(template, flow, shape, **settings)

    @property
    def classes(self) -> list[str]:
        if not isinstance(self.task, Classify):
            raise InputError(f"a model that is trained to {self.task.name} has no classes")
        return self.task.classes

    def shape(self, source: Input) -> Shape:
        """An input as the model sees it. One of another kind or dimension is refused."""
        intake = self.network.intake
        if isinstance(source, str | os.PathLike):
            return intake.read(source)
        return intake.conform(source if isinstance(source, Shape) else from_points(source, intake.table))

    def sample(self, source: Input) -> Sample:
        shape = self.shape(source)
        if not isinstance(source, str | os.PathLike):
            return self.network.sample(shape)
        with naming(source):
            return self.network.sample(shape)

    def run(self, samples: Iterable[Sample]) -> Iterator[Result]:
        """Results in order, a few samples at a time."""
        samples = iter(samples)
        while batch := list(islice(samples, BATCH)):
            atoms = Atoms.stack(batch)
            with torch.no_grad(), in_float32():
                view = self._view(atoms)
                embeddings = self.network.embed(view)
                outputs, embeddings = self.network.decode(embeddings, view).cpu(), embeddings.cpu()
                predictions = self.task.predictions(self.network, outputs, atoms)
            yield from map(
                Result, predictions, outputs, embeddings, self.novelty(view.measures.cpu(), embeddings)
            )

    def _view(self, atoms: Atoms) -> Any:
        self.eval()
        return self.network.view(atoms).to(next(self.parameters()).device)

    def _results(self, shapes: Any) -> Iterator[Result]:
        is_one = isinstance(shapes, Shape | str | os.PathLike) or getattr(shapes, "ndim", None) == 2
        return self.run(map(self.sample, [shapes] if is_one else shapes))
