"""Each class's scores in percent, from one confusion matrix. One that is undefined is None."""

from collections.abc import Iterable
from statistics import fmean

import torch
from torch import Tensor

_PIXELS = 2**22  # counted at a time


class Confusion:
    def __init__(self, classes: int, ignore_index: int) -> None:
        self.matrix = torch.zeros(classes, classes, dtype=torch.int64)  # [truth, prediction]
        self._ignore_index = ignore_index

    def add(self, truth: Tensor, prediction: Tensor) -> None:
        classes = len(self.matrix)
        parts = (labels.flatten().split(_PIXELS) for labels in (truth, prediction))
        for pair in zip(*parts, strict=True):
            true, predicted = (labels.to(prediction.device, torch.int32) for labels in pair)
            ignored = true == self._ignore_index
            cells = (true * classes + predicted).masked_fill_(ignored, classes**2)
            counts = torch.bincount(cells, minlength=classes**2 + 1)
            self.matrix += counts[:-1].view(classes, classes).cpu()

    def overlaps(self) -> tuple[Tensor, Tensor]:
        """Each class's intersection and union."""
        hits = self.matrix.diagonal()
        return hits, self.matrix.sum(0) + self.matrix.sum(1) - hits

    def iou(self) -> list[float | None]:
        return _percent(*self.overlaps())

    def dice(self) -> list[float | None]:
        return _percent(2 * self.matrix.diagonal(), self.matrix.sum(0) + self.matrix.sum(1))

    def precision(self) -> list[float | None]:
        return _percent(self.matrix.diagonal(), self.matrix.sum(0))

    def recall(self) -> list[float | None]:
        return _percent(self.matrix.diagonal(), self.matrix.sum(1))

    def accuracy(self) -> float | None:
        return _percent(self.matrix.trace()[None], self.matrix.sum()[None])[0]

    def kappa(self) -> float | None:
        """Cohen's, from -1 to 1: the accuracy beyond that of chance."""
        shares = self.matrix.double() / self.matrix.sum()
        chance = float(shares.sum(0) @ shares.sum(1))
        return (float(shares.trace()) - chance) / (1 - chance) if chance < 1 else None

    def mean_iou(self, classes: Iterable[int]) -> float | None:
        iou = self.iou()
        scores = [score for label in classes if (score := iou[label]) is not None]
        return fmean(scores) if scores else None


def _percent(parts: Tensor, wholes: Tensor) -> list[float | None]:
    pairs = zip(parts.tolist(), wholes.tolist(), strict=True)
    return [100 * part / whole if whole else None for part, whole in pairs]
