"""Learned registration: the code of a shape gives momenta, and the template flows along their geodesic.

A code holds only what is common in the cohort. The last layers add what is the shape's own: each is one
step down the gradient of the registration's objective, through a filter that is learned with the rest.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ...geometry import Shape
from ...geometry.batch import Atoms
from ...geometry.intake import Intake
from ...geometry.lddmm import Flow, Match, Registrar, hamiltonian, shoot
from ...geometry.lddmm.shooting import gram
from .autoencoder import TemplateNetwork
from .base import Training, View

_MOST_STEPS = 32
_BANDS = 6  # of the kernel's spectrum, each with a gain of its own in each layer


class LDDMMNetwork(TemplateNetwork):
    """See `models.LDDMMNet` for the arguments. Every vertex of the template carries a momentum.

    Attributes:
        spectrum: The eigenvalues of the kernel on the template's vertices, as a column, largest first.
        basis: Its eigenvectors.
    """

    name = "lddmm-net"
    spectrum: Tensor
    basis: Tensor

    def __init__(self, intake: Intake, outputs: int, **args: Any) -> None:
        super().__init__(intake, outputs, **args)
        self.gains = nn.ParameterList(torch.zeros(_BANDS) for _ in range(args["refinements"]))
        self.register_buffer("spectrum", torch.empty(0))
        self.register_buffer("basis", torch.empty(0))

    def calibrate(self, training: Training) -> None:
        super().calibrate(training)
        points = self.reader.points.double()
        values, vectors = torch.linalg.eigh(gram(points, points, self.args["sigma"]))
        self.spectrum = values.flip(0)[:, None].clamp(min=0).float()
        self.basis = vectors.flip(1).float().contiguous()

    def deformed(self, embeddings: Tensor) -> Tensor:
        return self._shot(self._coded(embeddings))

    def decode(self, embeddings: Tensor, view: View) -> Tensor:
        view = self.nearest_frame(view)
        return self.posed(self._shot(self._refined(embeddings, view)[0]), view)

    def objective(self, view: View) -> Tensor:
        """For each shape the cost of the last layer's momenta, with the gradient of all layers' costs."""
        view = self.nearest_frame(view)
        embeddings = self.embed(view)
        momenta, earlier = self._refined(embeddings, view)
        # Wide kernels lead the code to far shapes. In the later layers they would only drown the detail.
        wider = sorted(self.args["loss_sigmas"])[1:]
        guide = self._cost(self._coded(embeddings), view, wider) if wider else 0
        return self._cost(momenta, view) + earlier + guide

    def losses(self, points: Tensor, view: View) -> Tensor:
        with torch.autocast(points.device.type, enabled=False):
            return self.mismatch(points, view, [min(self.args["loss_sigmas"])])

    def placed_flow(self, view: View, atoms: Atoms) -> tuple[Shape, Flow]:
        """For one shape: the template at its place, size and pose, and the flow from there, in its units."""
        view = self.nearest_frame(view)
        momenta, steps = self._invertible(self._refined(self.embed(view), view)[0][0])
        points, momenta = (
            self.posed(part, view)[0].cpu().double() * atoms.radius for part in (self.reader.points, momenta)
        )
        template = self.template().with_points(points + atoms.centre)
        return template, Flow(template.points, momenta, self.args["sigma"] * float(atoms.radius), steps)

    @staticmethod
    def register(template: Shape, flow: Flow, target: Shape, **settings: Any) -> Match:
        """Go on from a `placed_flow`. The solver is faster on its own control points, which are fewer, so
        the start is the momenta on those whose velocities come nearest to the flow's."""
        registrar, origin = Registrar(template, align=False, **settings), flow.control.mean(0)
        vertices, control = flow.control - origin, registrar.control - origin
        reach, kernel = (gram(points, control, registrar.sigma) for points in (vertices, control))
        velocities = gram(vertices, vertices, flow.sigma) @ flow.momenta
        ridge = 0.01 * (kernel + 0.01 * torch.eye(len(control)))
        return registrar(target, momenta=torch.linalg.solve(reach.T @ reach + ridge, reach.T @ velocities))

    def _coded(self, embeddings: Tensor) -> Tensor:
        """B×V×D momenta in the template's frame, from eigenvectors of about equal energy."""
        coefficients = self.coefficients(embeddings)[:, : len(self.basis)]
        count, amplitudes = coefficients.shape[1], 0.1 * (self.spectrum + 0.05 * self.spectrum[0]).rsqrt()
        with torch.autocast(coefficients.device.type, enabled=False):
            return self.basis[:, :count] @ (amplitudes[:count] * coefficients)

    def _refined(self, embeddings: Tensor, view: View) -> tuple[Tensor, Tensor]:
        """The last layer's momenta, and zeros that have the gradient of the costs before it.

        A step that raised a shape's cost is taken back, and that shape's later steps are shorter.
        """
        momenta = best = self._coded(embeddings)
        earlier, pace = best.new_zeros(len(best)), best.new_ones(len(best), 1, 1)
        least, slope = pace * math.inf, torch.zeros_like(best)
        with torch.autocast(momenta.device.type, enabled=False):
            for gains in self.gains:
                cost, gradient = self._cost_and_gradient(momenta, view)
                earlier = earlier + (gradient * (momenta - momenta.detach())).sum((1, 2))
                better = cost[:, None, None] < least
                best, slope = momenta.where(better, best), gradient.where(better, slope)
                least, pace = cost[:, None, None].where(better, least), pace.where(better, pace / 2)
                momenta = best - self._step(pace * slope, gains)
        return momenta, earlier

    def _step(self, gradient: Tensor, gains: Tensor) -> Tensor:
        """With gains of 0, about a damped Newton step, since the mismatch is about a squared offset."""
        spectrum = self.spectrum
        curvature = (spectrum.square() + (0.05 * spectrum[0]) ** 2) / len(spectrum)
        levels = (spectrum[0] / spectrum).log().clamp(max=_BANDS - 1)
        bands = (1 - (levels - torch.arange(_BANDS, device=levels.device)).abs()).clamp(min=0)
        factors = (bands @ gains).exp()[:, None] / (12 * curvature)
        step = factors * (self.basis.T @ gradient)
        # Past a length of about the kernel's width, a geodesic is too far from linear for such a step.
        lengths = (spectrum * step.detach().square()).sum((1, 2), keepdim=True).sqrt()
        return self.basis @ (step / (lengths / (2 * self.args["sigma"])).clamp(min=1))

    def _cost(self, momenta: Tensor, view: View, widths: list[float] | None = None) -> Tensor:
        """As for `register`: the mismatch, by default at the finest width, and the energy of the geodesic."""
        points, sigma = self.reader.points.expand_as(momenta), self.args["sigma"]
        moved = self.posed(shoot(points, momenta, sigma, steps=self.args["flow_steps"])[0], view)
        energy = 2 * hamiltonian(points, momenta, sigma)
        mismatch = self.mismatch(moved, view, widths) if widths else self.losses(moved, view)
        return mismatch + self.args["stiffness"] * energy

    def _cost_and_gradient(self, momenta: Tensor, view: View) -> tuple[Tensor, Tensor]:
        with torch.inference_mode(False), torch.enable_grad():
            momenta = momenta.detach().clone().requires_grad_()
            cost = self._cost(momenta, View(*(part.detach().clone() for part in view)))
            return cost.detach(), torch.autograd.grad(cost.sum(), momenta)[0].nan_to_num(0, 0, 0)

    def _shot(self, momenta: Tensor) -> Tensor:
        points, sigma = self.reader.points, self.args["sigma"]
        if self.training:
            return shoot(points, momenta, sigma, steps=self.args["flow_steps"])[0]
        return torch.stack([shoot(points, p, sigma, steps=n)[0] for p, n in map(self._invertible, momenta)])

    def _invertible(self, momenta: Tensor) -> tuple[Tensor, int]:
        """The steps in which the integrator cannot fold space, whatever shape the momenta came from.

        No slope of a velocity field exceeds √2‖v‖/sigma, and a Ralston step is one-to-one while its length
        times that is below 0.73. The rest is room for ‖v‖ to drift. Momenta that need too many are shortened.
        """
        sigma = self.args["sigma"]
        steps = 2 * float(hamiltonian(self.reader.points, momenta.detach(), sigma).abs()) ** 0.5 / sigma / 0.6
        if not steps < _MOST_STEPS:
            return momenta * (_MOST_STEPS / steps), _MOST_STEPS
        return momenta, max(math.ceil(steps), self.args["flow_steps"])
