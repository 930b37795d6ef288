"""A Siamese network for the elastic distance between closed plane curves.

Like the solver, it looks for the best rotation, starting point and parametrisation. Each curve chooses a few
parametrisations of its own, its "views", without seeing the other. In each view it is a short Fourier series
of features, so that all rotations and starting points of a pair are tried by two matrix products.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, silu, softplus

from ...geometry import InputError
from ...geometry.intake import Intake
from ..trained import BaseNetwork

POINTS = 120
_REACHES = (1, 2, 4, 8, 16, 32)  # of the chords that describe a point, in points
_CARRIERS = 4
_ROUNDING = 4e-6  # the most that float32 leaves of the gap between equal curves


class Codes(NamedTuple):
    """What N curves bring to a comparison, with the curves along the last axis of each.

    Attributes:
        turning: Views × modes × 2C × N, the spectrum of complex features that turn with the curve.
        still: Likewise, of real features that do not. Only the modes from 0 up are kept.
        direction: E × N, a unit vector that ignores all poses.
        context: W × N, for the head.
        own: (Views + 1) × N, the scores of each curve against itself.
    """

    turning: Tensor
    still: Tensor
    direction: Tensor
    context: Tensor
    own: Tensor


class _Block(nn.Module):
    """A residual circular convolution that also sees the mean over the curve."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.norm, self.near = nn.LayerNorm(width), nn.Linear(3 * width, width)
        self.whole, self.out = nn.Linear(width, width, bias=False), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(x)
        taps = torch.cat([y.roll(self.reach, 1), y, y.roll(-self.reach, 1)], 2)
        return x + self.out(silu(self.near(taps) + self.whole(y.mean(1, keepdim=True))))


class SRVNetwork(BaseNetwork):
    name = "srv-net"
    family = "curves"
    intake_type = Intake

    def __init__(
        self, intake: Intake, outputs: int, width: int, layers: int, views: int, channels: int, modes: int
    ) -> None:
        super().__init__(
            intake, outputs, width=width, layers=layers, views=views, channels=channels, modes=modes
        )
        if min(width, layers, views, channels, modes) < 1 or channels % _CARRIERS or modes > POINTS // 4:
            raise InputError(
                f"sizes must be positive, channels a multiple of {_CARRIERS}, and modes at most {POINTS // 4}"
            )
        self.views, self.channels, self.modes = views, channels, modes
        self.trunk = nn.Sequential(
            nn.Linear(3 * (2 * len(_REACHES) + 1), width),
            *(_Block(width, 2 ** (k % 4)) for k in range(layers)),
        )
        self.features = nn.Linear(width, 3 * views * channels)
        self.pace = nn.Linear(width, views)
        self.summary = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.SiLU(), nn.Linear(2 * width, 64))
        self.sharpness = nn.Parameter(torch.zeros(views))
        self.mix, self.weigh = nn.Linear(views + 1, 32), nn.Linear(32, views + 1)

    def forward(self, points: Tensor) -> Tensor:
        """N×N distances between N×POINTS×2 curves."""
        codes = self.encode(points)
        return self.compare(codes, codes)

    def encode(self, points: Tensor) -> Codes:
        invariants, carriers = _described(torch.view_as_complex(points.float().contiguous()))
        x = self.trunk(invariants)
        pace, features = self.pace(x).float().mT.softmax(2), self.features(x).float()
        direction, context = self.summary(torch.cat([x.mean(1), x.amax(1)], 1)).float().chunk(2, 1)
        with torch.autocast(x.device.type, enabled=False):  # the gaps are small differences
            turning, still = self._spectra(pace, features, carriers)
            powers = (part.square().sum(2, keepdim=True) for part in (turning, still))
            own = self._scores(*(torch.cat([power, torch.zeros_like(power)], 2) for power in powers))
        return Codes(
            turning, still, normalize(direction).T, context.T, torch.cat([own, torch.ones_like(own[:1])])
        )

    def _spectra(self, pace: Tensor, features: Tensor, carriers: Tensor) -> tuple[Tensor, Tensor]:
        """`turning` and `still`, of norm 1 together. `pace` is each point's share of a view's parameter."""
        orders = torch.arange(self.modes + 1, device=pace.device)
        phases = (pace.cumsum(2) - pace / 2)[:, :, None] * (-2 * math.pi * orders[:, None])
        waves = torch.cat([phases.cos(), phases.sin()], 2) * pace.sqrt()[:, :, None]
        u, v, real = features.unflatten(2, (3, self.views, -1)).unbind(2)
        p, q = torch.view_as_real(carriers).repeat(1, 1, self.channels // _CARRIERS, 1)[:, :, None].unbind(4)
        u = u + 1
        cos, sin = (waves @ torch.cat([u * p - v * q, u * q + v * p, real], 3).transpose(1, 2)).chunk(2, 2)
        (cx, cy, cr), (sx, sy, sr) = cos.chunk(3, 3), sin.chunk(3, 3)
        back = torch.cat([cx + sy, cy - sx], 3)[:, :, 1:].flip(2)
        turning, still = torch.cat([back, torch.cat([cx - sy, cy + sx], 3)], 2), torch.cat([cr, sr], 3)
        size = (turning.square().sum((2, 3)) + still.square().sum((2, 3))).sqrt()[..., None, None]
        return (turning / size).movedim(0, 3).contiguous(), (still / size).movedim(0, 3).contiguous()

    def compare(self, a: Codes, b: Codes) -> Tensor:
        """N×M distances. Their squares are sums of gaps that vanish between equal curves, with positive
        weights that do not depend on the order of the two."""
        with torch.autocast(a.own.device.type, enabled=False):
            scores = self._scores(_cross(a.turning, b.turning), _cross(a.still, b.still))
            scores = torch.cat(
                [scores.unflatten(1, (a.own.shape[1], -1)), (a.direction.T @ b.direction)[None]]
            )
            gaps = ((a.own / 2 - _ROUNDING)[:, :, None] + b.own[:, None] / 2 - scores).relu().flatten(1)
            context = (a.context + self.mix.bias[:, None])[:, :, None] + b.context[:, None]
            hidden = torch.addmm(context.flatten(1), self.mix.weight, gaps, alpha=8).relu()
            weights = softplus(torch.addmm(self.weigh.bias[:, None], self.weigh.weight, hidden))
            squares = (weights * gaps).sum(0).view(scores.shape[1:])
            return torch.where(squares > 0, squares.clamp(1e-12, math.pi**2 / 4).sqrt(), 0)

    def _scores(self, turning: Tensor, still: Tensor) -> Tensor:
        """Views × pairs: from cross-spectra, a soft maximum over starting points of the correlation at the
        best rotation."""
        shifts = 3 * self.modes + 2
        orders = torch.arange(-self.modes, self.modes + 1, device=still.device)
        phases = torch.arange(shifts, device=still.device)[:, None] * orders * (2 * math.pi / shifts)
        cos, sin = phases.cos(), phases.sin()
        real, imaginary = (torch.stack(pair, 2).flatten(1) for pair in ((cos, -sin), (sin, cos)))
        x, y = (torch.cat([real, imaginary]) @ turning.flatten(1, 2)).chunk(2, 1)
        sizes = torch.addcmul(x * x, y, y).add_(1e-12).sqrt_()
        found = torch.baddbmm(sizes, real[:, 2 * self.modes :].expand(len(x), -1, -1), still.flatten(1, 2))
        # A correlation is at most 1, so no maximum has to be taken out first.
        sharpness = 60 * self.sharpness.sigmoid()[:, None]
        return (found * sharpness[..., None]).exp_().sum(1).log() / sharpness


def _described(z: Tensor) -> tuple[Tensor, Tensor]:
    """At every third point: numbers that no pose changes, and vectors that turn with the curve."""
    z = z - z.mean(1, keepdim=True)
    z = z * (POINTS / (z.roll(1, 1) - z).abs().sum(1, keepdim=True))
    here = torch.arange(0, POINTS, 3, device=z.device)[:, None]
    reaches = torch.tensor([*_REACHES, *(-reach for reach in _REACHES)], device=z.device)
    chords = (z[:, (here + reaches) % POINTS] - z[:, here]) / reaches
    place = z[:, here] * (2 * math.pi / POINTS)
    tangents = chords.unflatten(2, (2, -1)).mean(2)[..., : _CARRIERS - 1]
    vectors = torch.cat([chords, place], 2)
    frame = tangents[..., 1:2] / (tangents[..., 1:2].abs() + 0.1)
    invariants = torch.cat([torch.view_as_real(vectors * frame.conj()).flatten(2), vectors.abs()], 2)
    return 3 * invariants, torch.cat([tangents, place], 2)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    """Σ a·conj(b) over the channels, as views × modes × (real, imaginary) × pairs."""
    real, imaginary = a.chunk(2, 2)
    both = torch.cat([a, torch.cat([imaginary, -real], 2)], 3)
    return (both.mT @ b).view(*a.shape[:2], 2, -1)
