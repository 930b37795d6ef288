"""PointNet (Qi et al., 2017) and DGCNN (Wang et al., 2019), sized for three minutes on two cores.

They get all that our encoders get: even samples, the choice of pose, the distortions, the size and mass, the
head, the optimizer and the choice of weights by validation. They see positions, as published.
"""

import torch
from torch import nn

from shapezoo.geometry.frames import turned
from shapezoo.models.module import ShapeModule
from shapezoo.models.networks.poses import FramedEncoder


class PointEncoder(FramedEncoder):
    def view(self, atoms):
        # A maximum and a nearest-neighbour graph depend on the number of points, so it is always the same.
        return super().view(atoms if self.training else atoms.thinned(self.args["atoms"], at_random=False))

    def features(self, view):
        return self.pooled(1.5 * turned(view.points, view.extra)).unflatten(0, view.extra.shape[:2])


class PointNetNetwork(PointEncoder):
    name = "PointNet"

    def __init__(self, intake, outputs, **args):
        super().__init__(intake, outputs, **args)
        self.points = nn.Sequential(
            nn.Linear(intake.dim, 64), nn.ReLU(True), nn.Linear(64, 64), nn.ReLU(True), nn.Linear(64, 128)
        )
        self.add_head(128, 128, args["dropout"], size=True)

    def pooled(self, x):
        return self.points(x).max(1).values


class DGCNNNetwork(PointEncoder):
    name = "DGCNN"

    def __init__(self, intake, outputs, **args):
        super().__init__(intake, outputs, **args)
        self.edges = nn.ModuleList(nn.Linear(width, 2 * 32) for width in (intake.dim, 32, 32))
        self.norms = nn.ModuleList(nn.LayerNorm(32) for _ in range(3))
        self.points = nn.Linear(96, 96)
        self.add_head(192, 128, args["dropout"], size=True)

    def pooled(self, x):
        layers, starts = [], torch.arange(len(x))[:, None, None] * x.shape[1]
        for edge, norm in zip(self.edges, self.norms, strict=True):
            with torch.no_grad():
                near = torch.cdist(x, x).topk(10, largest=False, sorted=False).indices + starts
            # EdgeConv: the maximum over j of θ(x_j − x_i) + φ(x_i), where the terms in i come out of it.
            theta, phi = edge(x).chunk(2, 2)
            highest = nn.functional.embedding_bag(near.flatten(0, 1), theta.flatten(0, 1), mode="max")
            x = nn.functional.leaky_relu(norm(3 * (highest.view_as(theta) - theta) + phi), 0.2)
            layers.append(x)
        x = nn.functional.leaky_relu(self.points(torch.cat(layers, 2)), 0.2)
        return torch.cat([x.max(1).values, x.mean(1)], 1)


class PointNet(ShapeModule):
    network = PointNetNetwork

    def __init__(self, pose="auto", atoms=256, distortion="auto", dropout="auto", **kwargs):
        super().__init__(**kwargs)


class DGCNN(ShapeModule):
    network = DGCNNNetwork

    def __init__(self, pose="auto", atoms=128, distortion="auto", dropout="auto", steps=2500, **kwargs):
        super().__init__(steps=steps, **kwargs)
