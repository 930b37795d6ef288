"""What all networks on shapes share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, get_args

import torch
from torch import Tensor, nn

from ...geometry import InputError, Shape
from ...geometry.batch import Atoms
from ...geometry.frames import Pose
from ...geometry.intake import Intake
from ...geometry.measure import Sample, sample
from ..trained import BaseNetwork

_LARGEST = 4096  # of any size among the arguments
_FREE = (
    "size",
    "atoms",
    "anchors",
    "distortion",
    "dropout",
    "stiffness",
    "sobolev",
    "loss_sigmas",
    "flow_steps",
)


@dataclass(frozen=True)
class Training:
    """The training shapes, from which a new network takes its scales, pose and template.

    Attributes:
        targets: N class numbers, or N×K quantities; K is 0 if there are none.
        shape: From a row to the shape itself.
    """

    intake: Intake
    atoms: Atoms
    targets: Tensor
    shape: Callable[[int], Shape]

    def some(self, count: int) -> Tensor:
        """Up to `count` rows, at random."""
        return torch.randperm(len(self.targets))[:count]


class View(NamedTuple):
    """What a network computes on: B shapes of n atoms, on its device."""

    points: Tensor  # B×n×D
    directions: Tensor
    weights: Tensor  # B×n
    measures: Tensor  # B×2: the logarithms of the radius and of the mass
    extra: Tensor  # the network's own: frames, or histograms

    @classmethod
    def of(cls, atoms: Atoms, extra: Tensor) -> Self:
        return cls(*atoms[:3], torch.stack([atoms.radius, atoms.mass], 1).log().float(), extra)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        return type(self)(*(part.to(*args, **kwargs) for part in self))


class Network(BaseNetwork):
    """Shapes go through `sample`, `view` and `forward`. The first two run on the CPU, and learn nothing.

    Attributes:
        last: The names of the modules that a new task replaces.
    """

    family, intake_type = "shapes", Intake
    intake: Intake
    last: ClassVar[tuple[str, ...]] = ()

    def __init__(self, intake: Intake, outputs: int, **args: Any) -> None:
        super().__init__(intake, outputs, **args)
        _check(args)
        self.check_dimension(intake, args)

    @classmethod
    def from_data(cls, training: Training, outputs: int, **args: Any) -> Self:
        """A new network, with each argument that is "auto" settled and its buffers fitted to the data."""
        cls.check_dimension(training.intake, args)
        network = cls(training.intake, outputs, **cls.settle(training, args))
        with torch.no_grad():
            network.calibrate(training)
        return network

    @classmethod
    def from_pretrained(cls, source: "Network", training: Training, outputs: int, **args: Any) -> Self:
        """A copy of `source` with a new last layer. Of `args`, only those that change no tensor count."""
        ours, theirs = (f"{intake.dim}D {intake.kind}s" for intake in (training.intake, source.intake))
        if (cls.name, ours) != (source.name, theirs):
            raise InputError(f"the pretrained model is {source.name} for {theirs}, not {cls.name} for {ours}")
        for name in {"pose", "closed", "handed"} & args.keys():
            if args[name] not in ("auto", source.args[name]):
                raise InputError(
                    f"the pretrained model has {name}={source.args[name]}, which fine-tuning keeps"
                )
        free = {name: value for name, value in cls.settle(training, args).items() if name in _FREE}
        network = cls(training.intake, outputs, **source.args | free)
        load_tensors(
            network,
            {
                name: source.state_dict()[name] if name.partition(".")[0] not in cls.last else tensor
                for name, tensor in network.state_dict().items()
            },
        )
        network.recalibrate(training)
        return network

    @classmethod
    def check_dimension(cls, intake: Intake, args: dict[str, Any]) -> None:
        if intake.dim not in (2, 3):
            raise InputError(f"{cls.name} takes 2D or 3D shapes, not {intake.dim}D")

    @classmethod
    def settle(cls, training: Training, args: dict[str, Any]) -> dict[str, Any]:
        return args

    def calibrate(self, training: Training) -> None:
        pass

    def recalibrate(self, training: Training) -> None:
        """Fit again what depends on the unit of the data, when fine-tuning."""

    def probe(self) -> Sample:
        """A made-up input, to show that a loaded network runs."""
        width = ("cloud", "curve", "surface").index(self.intake.kind) + 1
        points = torch.cat([torch.zeros(1, self.intake.dim), torch.eye(3, self.intake.dim)])
        return self.sample(Shape(points, torch.arange(width)[None] if width > 1 else None))

    def sample(self, shape: Shape) -> Sample:
        """The atoms to predict from. Training takes those of `Intake.sample`."""
        return sample(shape, self.intake.atoms)

    def view(self, atoms: Atoms) -> View:
        """In training mode the atoms are thinned and distorted at random."""
        raise NotImplementedError

    def embed(self, view: View) -> Tensor:
        """B×E features, from which `decode` makes the outputs."""
        raise NotImplementedError

    def decode(self, embeddings: Tensor, view: View) -> Tensor:
        raise NotImplementedError

    def forward(self, view: View) -> Tensor:
        return self.decode(self.embed(view), view)


def _check(args: dict[str, Any]) -> None:
    for name, value in args.items():
        if name == "pose":
            valid, needed = value in get_args(Pose), f"one of {', '.join(get_args(Pose))}"
        elif name == "sigma":
            valid, needed = 0 < value < 100, "a positive number of radii"
        elif name.endswith("sigmas"):
            valid, needed = len(value) > 0 and min(value) > 0, "positive numbers"
        elif name in ("distortion", "dropout"):
            valid, needed = 0 <= value < 1, "from 0 to below 1"
        else:
            least = (
                0 if isinstance(value, bool) or name in ("head", "layers", "stiffness", "refinements") else 1
            )
            valid, needed = least <= value <= _LARGEST, f"from {least} to the limit of {_LARGEST}"
        if not valid:
            raise InputError(f"{name} must be {needed}, not {value!r}")


def load_tensors(module: nn.Module, tensors: dict[str, Tensor]) -> None:
    """Like `load_state_dict`, but a buffer that is still empty takes the size of its tensor."""
    for name, buffer in module.state_dict().items():
        if buffer.shape == (0,):
            owner, _, attribute = name.rpartition(".")
            setattr(module.get_submodule(owner), attribute, tensors[name])
    module.load_state_dict({name: tensor.detach().clone() for name, tensor in tensors.items()}, assign=True)


class Measures(nn.Module):
    """A shape's size and its length or area at unit size, which scaling took away, as standard scores."""

    mean: Tensor
    factor: Tensor

    def __init__(self, size: bool) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("mean", torch.zeros(2))
        self.register_buffer("factor", torch.zeros(2))

    def calibrate(self, atoms: Atoms) -> None:
        measures = View.of(atoms, torch.empty(0)).measures
        deviation, self.mean = torch.std_mean(measures, 0, correction=0)
        # What hardly varies in training, such as the size of normalised shapes, must not count later.
        self.factor = 0.5 * deviation / (deviation.square() + 0.02**2) * torch.tensor([self.size, True])

    def forward(self, measures: Tensor) -> Tensor:
        return ((measures - self.mean) * self.factor).clamp(-3, 3)


class Encoder(Network):
    """Features of a shape in each of its frames, then a small head, averaged over the frames."""

    last = ("output",)

    def add_head(self, features: int, width: int, dropout: float, size: bool) -> None:
        """A `width` of 0 makes the head linear."""
        self.measures = Measures(size)
        self.norm = nn.LayerNorm(features) if width else nn.Identity()
        hidden = [nn.Linear(features + 2, width), nn.GELU(), nn.Dropout(dropout)] if width else []
        self.head = nn.Sequential(nn.Dropout(dropout), *hidden)
        self.output = nn.Linear(width or features + 2, self.outputs)

    def calibrate(self, training: Training) -> None:
        self.recalibrate(training)

    def recalibrate(self, training: Training) -> None:
        self.measures.calibrate(training.atoms)

    def features(self, view: View) -> Tensor:
        """B×F×K, for F frames."""
        raise NotImplementedError

    def embed(self, view: View) -> Tensor:
        features = self.norm(self.features(view))
        measures = self.measures(view.measures)[:, None].expand(-1, features.shape[1], -1)
        return self.head(torch.cat([features, measures], 2)).mean(1)

    def decode(self, embeddings: Tensor, view: View) -> Tensor:
        return self.output(embeddings)


def gentle_unless_classifying(training: Training, args: dict[str, Any], **defaults: float) -> dict[str, Any]:
    """Settle "auto" noise. A class survives a small distortion, but a measured quantity changes with it."""
    classifying = not training.targets.is_floating_point()
    return args | {name: value * classifying for name, value in defaults.items() if args[name] == "auto"}
