"""Whether a shape is unlike those that a model was trained on."""

import torch
from torch import Tensor, nn

_LANDMARKS = 256


class Novelty(nn.Module):
    """The training shapes' range of sizes and masses, and landmarks among their embeddings, once `fit`."""

    low: Tensor
    high: Tensor
    landmarks: Tensor
    reach: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("low", "high", "landmarks", "reach"):
            self.register_buffer(name, torch.empty(0))

    def fit(self, measures: Tensor, seen: Tensor, unseen: Tensor) -> None:
        """From the `View.measures` of all shapes, and the embeddings of training and of validation shapes."""
        self.low, self.high = measures.aminmax(dim=0)
        chosen, gaps = [], torch.full((len(seen),), torch.inf)
        for _ in range(min(_LANDMARKS, max(len(seen) // 2, 1))):  # each time the farthest from those before
            chosen.append(int(gaps.argmax()))
            gaps = gaps.minimum((seen - seen[chosen[-1]]).norm(dim=1))
        self.landmarks = seen[chosen]
        # The farthest of a few unseen shapes says little of the next one.
        self.reach = (1 + max(0.1, 2 / len(unseen))) * self._gaps(torch.cat([seen, unseen])).max()

    def _gaps(self, embeddings: Tensor) -> Tensor:
        return torch.cdist(embeddings, self.landmarks.cpu()).amin(1)

    def forward(self, measures: Tensor, embeddings: Tensor) -> list[str]:
        """For each shape, how it is unusual, or "" if it is not."""
        if not len(self.landmarks):
            return [""] * len(measures)
        excesses = (measures - measures.clamp(self.low.cpu(), self.high.cpu())).exp().tolist()
        far = (self._gaps(embeddings) > self.reach.cpu()).tolist()
        return [_reason(size, mass, is_far) for (size, mass), is_far in zip(excesses, far, strict=True)]


def _reason(size: float, mass: float, far: bool) -> str:
    if size > 2:
        return f"{size:,.0f} times the size of the largest training shape: is it in another unit?"
    if size < 1 / 2:
        return f"1/{1 / size:,.0f} of the size of the smallest training shape: is it in another unit?"
    return "its form is unlike the training shapes'" if far or not 1 / 1.2 < mass < 1.2 else ""
