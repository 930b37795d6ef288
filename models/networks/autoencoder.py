"""The VariGrad autoencoder: from any shape to a code, and from the code to a deformed template."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn

from ...geometry import InputError, Shape
from ...geometry.batch import Atoms
from ...geometry.frames import Pose, frames
from ...geometry.intake import Intake
from ...geometry.remesh import remesh
from ...geometry.templates import from_shape
from ...geometry.topology import signature, welded
from ...geometry.varifold import squared_distance
from ...geometry.varigrad import sample_varifold, template_varifold
from .base import Network, Training, View
from .poses import distances
from .varigrad import TemplateReader


class TemplateNetwork(Network):
    """All but how a code moves the template. The outputs are B×V×D points, at radius 1."""

    def __init__(self, intake: Intake, outputs: int, **args: Any) -> None:
        super().__init__(intake, outputs, **args)
        self.reader = TemplateReader(intake.dim, args)
        latent, moves = args["latent"], args["modes"] * intake.dim
        self.code = nn.Linear(args["modes"] * args["channels"], latent)
        self.bend = nn.Sequential(nn.Linear(latent, 2 * latent), nn.GELU(), nn.Linear(2 * latent, latent))
        self.moves = nn.Linear(latent, moves)
        nn.init.zeros_(self.moves.weight)
        nn.init.zeros_(self.moves.bias)

    @classmethod
    def settle(cls, training: Training, args: dict[str, Any]) -> dict[str, Any]:
        if args["pose"] != "auto":
            return args
        atoms = training.atoms.select(training.some(256))
        given, rigid = (distances(atoms, pose).mean(1).min() for pose in ("given", "rigid"))
        return args | {"pose": "rigid" if rigid < 0.75 * given else "given"}

    def calibrate(self, training: Training) -> None:
        """The template is the most central training shape of the usual topology, evenly remeshed."""
        pose: Pose = self.args["pose"]
        rows = training.some(256)
        central = rows[distances(training.atoms.select(rows), pose).mean(1).argsort()[:9]].tolist()
        if self.intake.kind == "cloud":
            atoms = training.atoms.select(torch.tensor(central[:1]))
            shape = Shape(atoms.thinned(self.args["vertices"], at_random=False).points[0].unique(dim=0))
        else:
            signatures = [signature(welded(training.shape(row))) for row in central]
            row = central[signatures.index(Counter(signatures).most_common(1)[0][0])]
            atoms, shape = (
                training.atoms.select(torch.tensor([row])),
                remesh(training.shape(row), self.args["vertices"]),
            )
            shape = shape.with_points((shape.points - atoms.centre) / atoms.radius).to(torch.float32)
        self.reader.set_template(from_shape(shape.with_points(shape.points @ frames(atoms, pose)[0, 0])))
        self.reader.calibrate(self.view(training.atoms.select(rows)))

    def view(self, atoms: Atoms) -> View:
        if self.training:
            noise = self.args["distortion"]
            atoms = atoms.thinned(self.args["atoms"]).warped(self.intake.kind, noise, bend=noise)
        return View.of(atoms, frames(atoms, self.args["pose"]))

    def nearest_frame(self, view: View) -> View:
        """Points cannot be averaged over frames, so take the one that best matches the template."""
        size, count = view.extra.shape[:2]
        if count == 1:
            return view
        with torch.no_grad(), torch.autocast(view.points.device.type, enabled=False):
            each = View(*(part.repeat_interleave(count, 0) for part in view))
            each = each._replace(extra=view.extra.flatten(0, 1)[:, None])
            template = self.reader.points @ each.extra[:, 0].mT
            best = self.mismatch(template, each, [0.5]).view(size, count).argmin(1)
        return view._replace(extra=view.extra.take_along_dim(best[:, None, None, None], 1))

    def embed(self, view: View) -> Tensor:
        return self.code(self.reader(self.nearest_frame(view))[:, 0])

    def coefficients(self, embeddings: Tensor) -> Tensor:
        """B×modes×D, in float32. They start at 0."""
        return self.moves(embeddings + self.bend(embeddings)).unflatten(1, (-1, self.intake.dim)).float()

    def deformed(self, embeddings: Tensor) -> Tensor:
        """The template's points for each code, in the template's own frame."""
        raise NotImplementedError

    def decode(self, embeddings: Tensor, view: View) -> Tensor:
        return self.posed(self.deformed(embeddings), view)

    def posed(self, points: Tensor, view: View) -> Tensor:
        """From the template's frame to each shape's."""
        with torch.autocast(points.device.type, enabled=False):
            return points @ self.nearest_frame(view).extra[:, 0].mT

    def forward(self, view: View) -> Tensor:
        return super().forward(self.nearest_frame(view))

    def mismatch(self, points: Tensor, view: View, sigmas: list[float]) -> Tensor:
        """The Binet varifold loss of each reconstruction, each width weighted to about the squared offset."""
        order, mass = self.reader.cells.shape[1] - 1, view.measures[:, 1:].exp()
        mass = mass if order else torch.ones_like(mass)
        mu = template_varifold(points, self.reader.cells)
        nu = sample_varifold(view.points, view.directions, view.weights * mass)
        total = sum(sigma ** (2 - order) * squared_distance(mu, nu, [sigma]) for sigma in sigmas)
        return torch.as_tensor(total).float() / mass[:, 0]

    def template(self) -> Shape:
        cells = self.reader.cells.cpu()
        return Shape(self.reader.points.cpu(), cells if cells.shape[1] > 1 else None)


class AutoencoderNetwork(TemplateNetwork):
    """See `models.VariGradAutoencoder` for the arguments."""

    name = "varigrad-autoencoder"

    def __init__(self, intake: Intake, outputs: int, **args: Any) -> None:
        if args.get("sobolev") and intake.kind == "cloud":
            raise InputError("the Sobolev energy needs curves or surfaces, and these are point clouds")
        super().__init__(intake, outputs, **args)

    def deformed(self, embeddings: Tensor) -> Tensor:
        moves = self.coefficients(embeddings)
        with torch.autocast(moves.device.type, enabled=False):
            # Finer modes move less, as they do between real shapes.
            amplitudes = 0.1 / (4 + torch.arange(moves.shape[1], device=moves.device)) ** 0.5
            return self.reader.points + (self.reader.modes * amplitudes) @ moves

    def losses(self, points: Tensor, view: View) -> Tensor:
        """The mismatch, plus an energy that keeps vertices from sliding or folding to no purpose."""
        with torch.autocast(points.device.type, enabled=False):
            energy = (self._sobolev if self.args.get("sobolev") else self._membrane)(points, view)
            return self.mismatch(points, view, self.args["loss_sigmas"]) + self.args["stiffness"] * energy

    def _membrane(self, points: Tensor, view: View) -> Tensor:
        start, end = self.reader.edges[:, : self.reader.edges.shape[1] // 2]
        rest = self.reader.points[end] - self.reader.points[start]
        sides = points.index_select(1, end) - points.index_select(1, start)
        strain = sides @ self.nearest_frame(view).extra[:, 0] - rest
        return strain.square().sum((1, 2)) / rest.square().sum()

    def _sobolev(self, points: Tensor, view: View) -> Tensor:
        """`SobolevLoss` to the template, over its dimension: the first order is then about the membrane."""
        from ...geometry.elastic.sobolev.metric import IN_RADII, shares, stencil

        template, cells = self.reader.points, self.reader.cells
        moves = points @ self.nearest_frame(view).extra[:, 0] - template
        volume = stencil(template, cells)[0].sum()
        return shares(template, cells, moves, moves, IN_RADII).sum(1) / (volume * (cells.shape[1] - 1))
