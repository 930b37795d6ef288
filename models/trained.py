"""What every family of models shares, which is all that storing one needs."""

from typing import Any, ClassVar

from torch import nn


class BaseNetwork(nn.Module):
    """It can be built again from plain values, on the meta device, and then be given its tensors.

    A buffer whose size depends on the data starts as `torch.empty(0)`.

    Attributes:
        name: In the registry and in model files.
        family: What it takes and gives: "shapes", "curves" in pairs, "maps" between manifolds, or "fields".
        intake_type: Builds `intake` from its fields.
        intake: A dataclass of plain values that says how files become its input.
        outputs: The number of its task's `names`.
        args: Its other arguments.
    """

    name: ClassVar[str]
    family: ClassVar[str]
    intake_type: ClassVar[Any]

    def __init__(self, intake: Any, outputs: int, **args: Any) -> None:
        super().__init__()
        self.intake, self.outputs, self.args = intake, outputs, args


class Trained(nn.Module):
    """A network with its task and all its preprocessing. `load_pretrained` returns one.

    Attributes:
        about: Plain facts for people, such as the data and the metrics.
    """

    def __init__(self, network: Any, task: Any, about: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.network, self.task, self.about = network, task, about or {}

    def probe(self) -> Any:
        """The outputs on a fixed, made-up input, which show that a loaded model runs."""
        raise NotImplementedError
