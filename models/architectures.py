"""One Lightning module for each network: its settings, with the defaults that make its recipe."""

from collections.abc import Sequence
from typing import Any, Literal

from .module import ShapeModule
from .networks.autoencoder import AutoencoderNetwork
from .networks.pairs import PairsNetwork
from .networks.svarm import SVarMNetwork
from .networks.varigrad import VariGradNetwork

Auto = Literal["auto"]


class VarifoldPairs(ShapeModule):
    """Test functions on pairs of atoms: blind to pose, size and orientation.

    Args:
        size: Let the size of a shape count.
        handed: Tell a shape from its mirror image.
        closed: Use inside and outside. By default, if the training shapes have them.
        width: Of the network on each atom.
        features: The number of features of a shape.
        head: The width of the head; 0 makes it linear.
        atoms: Of each shape in a training step.
        anchors: How many of those get features.
        distortion: The strength of the random smooth maps in training. By default 0 for regression.
        dropout: In the head. By default 0 for regression.
    """

    network = PairsNetwork

    def __init__(
        self,
        size: bool = False,
        handed: bool = False,
        closed: bool | Auto = "auto",
        width: int = 96,
        features: int = 256,
        head: int = 128,
        atoms: int = 256,
        anchors: int = 16,
        distortion: float | Auto = "auto",
        dropout: float | Auto = "auto",
        steps: int = 2000,
        **kwargs: Any,
    ) -> None:
        super().__init__(steps=steps, **kwargs)


class SVarM(ShapeModule):
    """Varifold features: trainable test functions ω(x, u), integrated over the shape.

    Args:
        size: Let the size of a shape count.
        pose: "given" takes shapes as they lie, "rigid" ignores rotations, and "mirror" reflections too. By
            default they are ignored unless they help to tell the training shapes apart.
        width: Of the network that computes the test functions.
        features: The number of test functions.
        head: The width of the head; 0 makes it linear.
        atoms: Of each shape in a training step.
        distortion: The deviation of the random linear maps in training. By default 0 for regression.
        dropout: In the head. By default 0 for regression.
    """

    network = SVarMNetwork

    def __init__(
        self,
        size: bool = True,
        pose: Literal["auto", "given", "rigid", "mirror"] = "auto",
        width: int = 64,
        features: int = 128,
        head: int = 128,
        atoms: int = 128,
        distortion: float | Auto = "auto",
        dropout: float | Auto = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)


class VariGrad(ShapeModule):
    """Graph convolutions on the gradient of the varifold distance to a template.

    Args:
        size: Let the size of a shape count.
        pose: "given" takes shapes as they lie, "rigid" ignores rotations, and "mirror" reflections too. By
            default they are ignored unless they help to tell the training shapes apart.
        sigmas: The widths of the kernel, in radii of the shape.
        vertices: Of the template.
        width: Of the graph convolutions.
        layers: The number of graph convolutions.
        channels: That are kept after them.
        modes: The smoothest functions on the template, on which each channel is projected.
        head: The width of the head; 0 makes it linear.
        atoms: Of each shape in a training step.
        distortion: The deviation of the random linear maps in training. By default 0 for regression.
        dropout: In the head. By default 0 for regression.
    """

    network = VariGradNetwork

    def __init__(
        self,
        size: bool = True,
        pose: Literal["auto", "given", "rigid", "mirror"] = "auto",
        sigmas: Sequence[float] = (0.15, 0.3, 0.6, 1.2),
        vertices: int = 128,
        width: int = 32,
        layers: int = 2,
        channels: int = 6,
        modes: int = 48,
        head: int = 128,
        atoms: int = 256,
        distortion: float | Auto = "auto",
        dropout: float | Auto = "auto",
        steps: int = 2000,
        **kwargs: Any,
    ) -> None:
        super().__init__(steps=steps, **kwargs)


class VariGradAutoencoder(ShapeModule):
    """Deform one template to any shape in a forward pass, which puts all shapes in correspondence.

    Args:
        latent: The length of a shape's code.
        pose: "given" takes shapes as they lie, and "rigid" turns each to its principal axes first. By
            default they are turned if that brings them clearly closer together.
        sigmas: The widths of the encoder's kernel, in radii of the shape.
        loss_sigmas: Those of the varifold loss.
        stiffness: The weight of the membrane energy of the deformation.
        sobolev: Use the second-order Sobolev energy in its place, on curves or surfaces.
        vertices: Of the template.
        width: Of the graph convolutions.
        layers: The number of graph convolutions.
        channels: That are kept after them.
        modes: The smoothest functions on the template. They carry the features and the deformation.
        atoms: Of each shape in a training step.
        distortion: The strength of the random smooth maps in training.
    """

    network = AutoencoderNetwork
    tasks = ("deform",)

    def __init__(
        self,
        latent: int = 96,
        pose: Literal["auto", "given", "rigid"] = "auto",
        sigmas: Sequence[float] = (0.12, 0.3),
        loss_sigmas: Sequence[float] = (0.12, 0.3),
        stiffness: float = 0.01,
        vertices: int = 400,
        width: int = 16,
        layers: int = 1,
        channels: int = 3,
        modes: int = 128,
        atoms: int = 512,
        distortion: float = 0.06,
        lr: float = 2e-2,
        weight_decay: float = 0.01,
        steps: int = 800,
        sobolev: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(lr=lr, weight_decay=weight_decay, steps=steps, **kwargs)
