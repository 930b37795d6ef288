"""Our neural operator. A steady field is the best shape-blind linear map of the inputs, plus some modes:

    u = Σ aᵢ·blindᵢ + Σ cₖ·modeₖ

A gated network maps the codes of the shape and of the inputs a to the c. Then one learned step is repeated:
a few times for a steady field, and once for each frame of a time series, which starts from its initial field.
Every part is exactly linear in the inputs, unless the data shows that the response is not.

With few cases a Gaussian process often does better, so the answer is a blend of the two.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...geometry.pullback import Domain, Pulled, Reference
from ...geometry.pullback.sites import find_sites, site_means
from ...geometry.simplices import stiffness, volumes
from .codes import principal
from .fields import Codes, FieldNetwork, floored
from .kriging import Kriging
from .stepper import Local, Stepper, Tables, zeros

_ITERATIONS = 4  # of the step, for a steady field
_FEW = 300  # training cases, up to which a Gaussian process is blended in
_MOST_BLENDED = 2**25  # numbers in their targets. It keeps as many, and a checkpoint must stay readable


class Gates(nn.Module):
    """Residual blocks h + U(G·code ⊙ V·h): linear in the data, and a polynomial in the code."""

    def __init__(self, data: int, code: int, frames: int, outputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.first, self.gates = nn.Linear(data, width, bias=False), nn.Linear(code, depth * width)
        self.blocks = nn.Parameter(torch.empty(depth, 2, width, width).uniform_(-1, 1) / width**0.5)
        self.frames, self.last = zeros(frames, width), zeros(width, outputs)
        nn.init.normal_(self.gates.weight, std=0.3)

    def forward(self, data: Tensor, code: Tensor) -> Tensor:
        h = self.first(data)
        for gate, (v, u) in zip(self.gates(code).chunk(len(self.blocks), 1), self.blocks, strict=True):
            h = torch.addmm(h, gate * (h @ v), u)
        return (h[:, None] * (1 + self.frames)) @ self.last


class OperatorNetwork(FieldNetwork):
    """The arguments are those of `Operator`.

    Attributes:
        basis: (K + A)×(N·C), the modes and then the blind fields.
        mixing: K×K, from the modes' coefficients to orthonormal ones. `unmixing` is its inverse.
        scales: The size of a step, the typical eigenvalue of the Laplacian, and the share of the error that
            the step's core leaves to the other weights.
        trust: With few cases, the share of the answer that comes from the Gaussian process.
    """

    name = "operator"

    basis: Tensor
    mixing: Tensor
    unmixing: Tensor
    scales: Tensor
    sites: Tensor
    trust: Tensor

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        for name in ("basis", "mixing", "unmixing", "scales"):
            self.register_buffer(name, torch.empty(0))
        self.register_buffer("sites", torch.empty(0, dtype=torch.int32))

    def adapt(self, reference: Reference, train: Pulled) -> None:
        from scipy.linalg import eigh

        rows, data = self.weighted(train), self._data(self.codes(train))
        (_, frames, count, channels), rows = rows.shape, rows.flatten(2)
        blind = rows[0, :0]
        if frames == 1:
            blind = (torch.linalg.pinv(data.double(), rtol=1e-5) @ rows[:, 0].double()).float()
            rows = rows - (data @ blind)[:, None]
            # Where the blind map is exact, as under a Dirichlet condition, no mode may move the field.
            left = rows.square().mean(0).view(count, channels) / self.weights[:, None]
            rows = rows * (left > 1e-4 * (self.weights @ left)).flatten()
        most = self.args["modes"] or (96 if frames > 1 else 256)
        modes = principal(rows.flatten(0, 1)[:: 1 + rows.numel() // 10**8], most, 1e-3)[0]
        roots, domain = self.weights.sqrt().repeat_interleave(channels), self._unit_domain()
        fields = (modes / roots).double().view(-1, count, channels)
        masses = torch.from_numpy(domain.weights / domain.weights.sum())[:, None]
        rates, turn = eigh(
            _energies(domain, fields, fields), fields.flatten(1) @ (fields * masses).flatten(1).T
        )
        self.mixing = torch.from_numpy(turn).T.float().contiguous()
        self.unmixing = self.mixing.double().inverse().float().contiguous()
        self.basis = torch.cat([self.mixing @ modes, blind]) / roots
        self.sites = torch.from_numpy(find_sites(domain, self.args["sites"])).int()
        states = rows @ modes.T @ self.unmixing
        shares = states.square().mean((0, 1)) + 1e-30
        size = (states.diff(dim=1) if frames > 1 else states).square().sum(2).mean().sqrt()
        self.scales = torch.stack(
            [size, (shares @ torch.from_numpy(rates).float() / shares.sum()).clamp(min=1), torch.ones(())]
        )
        self.found.update(
            modes=len(modes), frames=frames, channels=channels, inputs=train.inputs.shape[2], stepped=True
        )
        self.found["blended"] = len(rows) <= _FEW and rows.numel() <= _MOST_BLENDED

    def calibrate(self, reference: Reference, train: Pulled, *args: Any) -> None:
        super().calibrate(reference, train, *args)
        if self.found["blended"]:
            self.kriging.fit(self.codes(train), self.weighted(train).flatten(1))

    def grow(self) -> None:
        found, (shape, inputs, parameters) = self.found, self.found["codes"]
        modes, frames, channels, linear = (
            found["modes"],
            found["frames"],
            found["channels"],
            found["response"] != "nonlinear",
        )
        code = shape + parameters + inputs * (not linear) + 1
        self.gates = Gates(
            inputs + 1 + parameters, code, frames, modes, self.args["width"], self.args["depth"]
        )
        if found["stepped"]:
            self.stepper = Stepper(
                modes, channels, found["inputs"] + 1 + parameters, parameters, linear, frames == 1
            )
            self.pace = zeros(frames if frames > 1 else _ITERATIONS, 3)
        if frames > 1:
            self.start = zeros((found["inputs"] + 1) * channels)
        if found.get("blended"):
            self.kriging = Kriging(found["response"])
            self.register_buffer("trust", torch.zeros(()))

    def _both(self, pulled: Pulled) -> tuple[Tensor, Tensor]:
        """B×N×T×C standard scores, from the network and from the Gaussian process."""
        own = self(self.features(pulled))
        other = self.kriging(self.codes(pulled)).view(own.transpose(1, 2).shape)
        return own, (other / self.weights.sqrt()[:, None]).transpose(1, 2)

    @torch.no_grad()
    def weigh(self, held_out: Pulled) -> None:
        """Set the blend that has the least squared relative error on cases that neither part has seen.

        The network gets a share only for a gain beyond what chance gives on so many cases.
        """
        own, other = self._both(held_out)
        roots = self.weights.sqrt()[:, None, None] / floored(self.norms(held_out))[:, None, None, None]
        step, miss = (
            (roots * (end - own)).flatten().double() for end in (other, self.target_scores(held_out.targets))
        )
        trust = (step @ miss / (step @ step + 1e-60)).clamp(0, 1)
        clear = (miss - trust * step).norm() < (1 - 0.5 / len(own) ** 0.5) * (miss - step).norm()
        self.trust = torch.where(clear, trust, 1).float()

    def solve(self, pulled: Pulled) -> Tensor:
        if not self.found.get("blended"):
            return super().solve(pulled)
        return self.target_scores.undone(torch.lerp(*self._both(pulled), self.trust))

    def core(self) -> list[nn.Parameter]:
        """The step's few physical weights."""
        if not self.found["stepped"]:
            return []
        return [*self.stepper.core(), self.pace, *([self.start] if self.found["frames"] > 1 else [])]

    def settle(
        self,
        features: list[Tensor],
        goals: list[Tensor],
        fit: Callable[[list[nn.Parameter]], None],
        error: Callable[[], float],
    ) -> None:
        """Fit the step's core alone, before weights that can memorise the cases take its signal away.

        The other weights then get as much freedom as it leaves error. A steady step that explains little is
        dropped, which halves the cost.
        """
        steady = self.found["frames"] == 1
        if not steady:
            starts, first = features[-1].mT.flatten(0, 1), goals[0][:, 0].flatten()
            self.start.data = torch.linalg.pinv(starts, rtol=1e-4) @ first
        before, self.scales[2] = error(), 0
        fit(self.core())
        share = error() / max(before, 1e-30)
        if steady and not share < 0.6:
            self.found["stepped"], share = False, 1
            del self.stepper, self.pace
        self.scales[2] = min(share, 1)

    def _unit_domain(self) -> Domain:
        domain = self.reference.domain
        return domain.moved(domain.points / self.found["radius"])

    @cached_property
    def _derived(self) -> tuple[Tensor, Tables, Tensor, Tensor]:
        """The matrix of means over the sites, the tables, the bias of its Jacobians, and the modes' duals."""
        domain, modes, channels = self._unit_domain(), self.found["modes"], self.found["channels"]
        sums, shares = site_means(domain, self.sites.numpy(force=True))
        places, sizes = (
            torch.from_numpy(np.array(sums.tocoo().coords)),
            torch.tensor(shares / shares.sum()).float(),
        )
        means = (
            torch.sparse_coo_tensor(places, sums.data, sums.shape, check_invariants=True).float().coalesce()
        )
        fields, rate = self.basis.cpu().view(len(self.basis), -1, channels), self.scales[1].cpu()
        sampled, exact = (
            _at(means, fields, len(sizes)),
            _energies(domain, fields.double(), fields[:modes].double()).float() / rate,
        )
        values, gradients = sampled[:, :, 0], sampled[:, :, 1:] / rate.sqrt()
        tests = (values[:modes] * sizes).flatten(1)
        projection = torch.linalg.solve(
            tests @ values[:modes].flatten(1).T + 0.01 * torch.eye(modes), tests
        ).T
        sample = torch.cat([exact, values.flatten(1), gradients.flatten(1)], 1)
        tables = sample, (gradients[:modes] * sizes).flatten(1).T, projection, exact.diagonal().clamp(min=0)
        identity = (
            _at(means, torch.from_numpy(domain.points).float()[None], len(sizes))[:, :, 1:]
            - torch.eye(domain.dim)[..., None]
        )
        duals = self.unmixing.T @ (
            self.unmixing @ (self.basis[:modes] * self.weights.repeat_interleave(channels))
        )
        device = self.basis.device
        return (
            means.to(device),
            Tables(*(part.contiguous().to(device) for part in tables)),
            identity.to(device),
            duals,
        )

    def _data(self, codes: Codes) -> Tensor:
        """What the blind map and the gated network are linear in."""
        constant = codes.inputs.new_full((len(codes.inputs), 1), self.found["response"] != "linear")
        return torch.cat(
            [codes.inputs * codes.inputs.shape[1] ** 0.5, constant, codes.parameters * constant], 1
        )

    def features(self, pulled: Pulled) -> list[Tensor]:
        codes, found, sizes = self.codes(pulled), self.found, self.shapes.sizes
        data, count = self._data(codes), len(codes.shape)
        # Half whitened: fine detail of the shape matters more than its size suggests.
        code = [
            codes.shape * (sizes.square().sum() / sizes.sum() / sizes).sqrt(),
            0.3 * codes.parameters,
            data.new_zeros(count, 1),
        ]
        code += [0.3 * codes.inputs] * (found["response"] == "nonlinear")
        features = [data, torch.cat(code, 1)]
        if not found["stepped"]:
            return features
        means, _, identity, duals = self._derived
        inputs, others = self.input_scores(pulled.inputs), data[:, codes.inputs.shape[1] :]
        dim, sites = identity.shape[2:]
        sampled = _at(means, torch.cat([pulled.points / found["radius"], inputs], 2), sites)
        given = torch.cat([sampled[:, dim:, 0], others[..., None].expand(-1, -1, sites)], 1)
        features += [codes.parameters, *_metric(sampled[:, :dim, 1:] - identity), given]
        if found["frames"] > 1:  # each input, and a constant, as a start for each channel
            fields = torch.cat([inputs.mT, others[:, :1, None].expand(-1, -1, inputs.shape[1])], 1)
            features.append(
                torch.einsum("bin,knc->bick", fields, duals.view(len(duals), inputs.shape[1], -1)).flatten(
                    1, 2
                )
            )
        return features

    def coefficients(self, features: list[Tensor]) -> Tensor:
        """B×T×K, of the modes."""
        (data, code, *rest), (size, _, share), frames = features, self.scales, self.found["frames"]
        drive = self.gates(data, code) @ self.unmixing * (size * share / frames)
        if not self.found["stepped"]:
            return drive
        freedom = share * (0.3 if frames == 1 else 0.01)  # what a frame gets wrong, later ones amplify
        step = self.stepper(self._derived[1], Local(*rest[1:4]), rest[0], freedom, size)
        if frames == 1:
            state = last = drive[:, 0]
            for length, momentum, pull in self.pace:
                change = (1 + length) * step(torch.cat([state, data], 1)) + pull * (drive[:, 0] - state)
                state, last = state + change + momentum * (state - last), state
            return state[:, None]
        spans = np.diff(self.intake.times, prepend=0)
        spans = torch.from_numpy(spans.clip(0, spans[1:].max()) / spans[1:].mean()).to(
            drive, non_blocking=True
        )
        states = [self.start @ rest[4]] * 2
        for length, momentum, push in zip(
            spans + 0.1 * self.pace[:, 0], 0.3 * self.pace[:, 1], drive.unbind(1), strict=True
        ):
            states.append(
                torch.addcmul(states[-1].lerp(states[-2], -momentum) + push, length, step(states[-1]))
            )
        return torch.stack(states[2:], 1)

    def forward(self, features: list[Tensor]) -> Tensor:
        states = self.coefficients(features)
        states = torch.cat([states, features[0][:, None]], 2) if self.found["frames"] == 1 else states
        return (states @ self.basis).unflatten(2, (-1, self.found["channels"])).transpose(1, 2)

    def goals(self, pulled: Pulled) -> list[Tensor]:
        """The coefficients, and the squared norm of what the modes cannot hold."""
        rows, modes = self.target_scores(pulled.targets).transpose(1, 2).flatten(2), self.found["modes"]
        if self.found["frames"] == 1:
            rows = rows - (self._data(self.codes(pulled)) @ self.basis[modes:])[:, None]
        states = rows @ self._derived[3].T
        left = (rows - states @ self.basis[:modes]).square_() @ self.weights.repeat_interleave(
            self.found["channels"]
        )
        return [states, left.sum(1)]

    def errors(self, features: list[Tensor], goals: list[Tensor]) -> Tensor:
        misses = (self.coefficients(features) - goals[0]) @ self.mixing
        return (misses.square().sum((1, 2)) + goals[1] + 1e-20).sqrt()


def _energies(domain: Domain, a: Tensor, b: Tensor) -> Tensor:
    """The mean of ∇a·∇b over the domain, for each pair of N×C fields."""
    sizes = np.abs(volumes(domain.points, domain.cells))
    products = (
        stiffness(domain.points, domain.cells, sizes / sizes.sum()) @ b.transpose(0, 1).flatten(1).numpy()
    )
    return torch.einsum("knc,njc->kj", a, torch.from_numpy(products).view(-1, *b.shape[::2]))


def _at(means: Tensor, fields: Tensor, sites: int) -> Tensor:
    """From B×N×C fields to B×C×(1 + D)×Q values and derivatives at the sites."""
    return (means @ fields.transpose(0, 1).flatten(1)).T.reshape(*fields.shape[::2], -1, sites)


def _metric(jacobian: Tensor) -> tuple[Tensor, Tensor]:
    """The strain and the volume of `Local`, from the cofactors of B×D×D×Q Jacobians."""
    dim = jacobian.shape[1]
    if dim == 2:
        cofactors = jacobian.flip(1, 2) * jacobian.new_tensor([[1, -1], [-1, 1]])[..., None]
    else:
        cofactors = torch.linalg.cross(jacobian.roll(-1, 1), jacobian.roll(-2, 1), dim=2)
    volume = (jacobian[:, 0] * cofactors[:, 0]).sum(1, keepdim=True).clamp(0.1, 10)
    metric = (cofactors[:, :, :, None] * cofactors[:, :, None]).sum(1) / volume[:, None]
    return metric - torch.eye(dim, device=metric.device)[..., None], volume
