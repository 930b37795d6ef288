"""One learned step in the reduced space, which sees the field under the pulled-back metric.

Under a map with Jacobian J, ∫ ∇u·∇v becomes ∫ ∇u·(det J)(JᵀJ)⁻¹∇v on the reference. The reference's own
part of that is exact here, and the rest is summed over the sites. How much of this Laplacian belongs in the
step is learned, as are a pointwise reaction and dense corrections to both.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

_HIDDEN = 16  # units of the reaction


class Tables(NamedTuple):
    """What follows from K modes and the A blind fields after them, at Q sites.

    Attributes:
        sample: (K + A)×(K + C·Q + C·D·Q), to the reference's Laplacian, the values and the gradients.
        divergence: (C·D·Q)×K, from fluxes to the modes.
        projection: (C·Q)×K, from values to the modes.
        rates: K eigenvalues of the reference's Laplacian, of which the modes are the eigenvectors.
    """

    sample: Tensor
    divergence: Tensor
    projection: Tensor
    rates: Tensor


class Local(NamedTuple):
    """B cases at the sites.

    Attributes:
        strain: B×D×D×Q, the metric (det J)(JᵀJ)⁻¹ less the identity.
        volume: B×1×Q, det J.
        given: B×G×Q, the inputs, and the constant and the parameters.
    """

    strain: Tensor
    volume: Tensor
    given: Tensor


def zeros(*size: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(size))


class Stepper(nn.Module):
    """Its few physical weights are `core`. The dense ones could fit anything, so they come in later."""

    def __init__(
        self, modes: int, channels: int, given: int, parameters: int, linear: bool, steady: bool
    ) -> None:
        super().__init__()
        self.channels, self.linear, self.steady = channels, linear, steady
        self.diffusion, self.damping, self.tuning = (
            zeros(),
            zeros(),
            zeros(parameters) if parameters else None,
        )
        self.source = zeros(channels, 2 * channels + given)
        self.dense = zeros(2, modes, modes)
        if not linear:
            self.hidden, self.reaction = (
                nn.Linear(3 * channels + given + 1, _HIDDEN),
                zeros(channels, _HIDDEN),
            )
            # From the usual start, tanh is all but linear over the field's range, and stays so for long.
            nn.init.normal_(self.hidden.weight[:, :channels])
            nn.init.uniform_(self.hidden.bias, -1.5, 1.5)

    def core(self) -> list[nn.Parameter]:
        return [weight for weight in self.parameters() if weight is not self.dense]

    def forward(
        self, tables: Tables, local: Local, parameters: Tensor, freedom: Tensor, size: Tensor
    ) -> Callable[[Tensor], Tensor]:
        """The function from B×(K + A) coefficients to B×K changes, which are of about this `size`."""
        (count, _, dim, sites), modes = local.strain.shape, len(tables.rates)
        # A steady step inverts the Laplacian, and one in time damps what an explicit step would blow up.
        shift = 0.05 * (3 * self.damping).exp()
        inverse = 1 / (tables.rates + shift) if self.steady else 1 / (1 + shift * tables.rates)
        softness = (tables.rates + 0.05).rsqrt()
        dense, identity = self.dense * freedom, torch.eye(modes, device=size.device)
        gain = 3 if self.steady else 0.3
        diffusion = gain * self.diffusion * identity * inverse + dense[0] * softness[:, None] * (
            softness if self.steady else softness[:, None] * inverse
        )
        projection = tables.projection @ ((identity + dense[1]) * inverse)
        conductance = 1 if self.tuning is None else (parameters @ self.tuning).exp()[:, None]
        values = tables.sample[:modes, modes : modes + self.channels * sites]
        own = self.channels
        u_weights, l_weights, g_weights = self.source.tensor_split([own, 2 * own], 1)
        projection, thinness = projection * size, 1 / local.volume
        forcing, shrinking = g_weights @ local.given, 1 - local.volume
        columns = local.strain[:, None].unbind(3)
        if not self.linear:
            # tanh x = 2·sigmoid 2x − 1, which is several times quicker.
            first, rest = (2 * self.hidden.weight).tensor_split([3 * own], 1)
            bias = rest @ torch.cat([local.given, local.volume.log()], 1) + 2 * self.hidden.bias[:, None]
            first, second = first.expand(count, -1, -1), (2 * self.reaction).expand(count, -1, -1)
            forcing = forcing - self.reaction.sum(1, keepdim=True)
        linear = torch.cat([u_weights, l_weights], 1).expand(count, -1, -1)

        def step(coefficients: Tensor) -> Tensor:
            exact, u, gradient = (coefficients @ tables.sample).tensor_split([modes, modes + own * sites], 1)
            u, gradient = u.view(count, own, sites), gradient.view(count, own, dim, sites)
            flux = columns[0] * gradient[:, :, :1]
            for axis in range(1, dim):
                flux = torch.addcmul(flux, columns[axis], gradient[:, :, axis, None])
            laplacian = torch.addmm(exact, flux.flatten(1), tables.divergence) * conductance
            at_sites = (laplacian @ values).view_as(u) * thinness
            source = torch.baddbmm(forcing, linear, torch.cat([u, at_sites * shrinking], 1))
            if not self.linear:
                slope = ((flux + gradient) * gradient).sum(2) * thinness
                seen = torch.cat([u, at_sites.tanh(), slope / (1 + slope)], 1)
                source = torch.baddbmm(source, second, torch.baddbmm(bias, first, seen).sigmoid_())
            source = source * local.volume if self.steady else source
            return torch.addmm(laplacian @ diffusion, source.flatten(1), projection)

        return step
