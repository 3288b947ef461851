"""The floor: a linear head that goes on descending on each step's data alone."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from segacil_ext.files.container import Tensors
from segacil_ext.fit import Method, StepReport
from segacil_ext.head import inputs
from segacil_ext.head.base import Head, Step, shaped_scores
from segacil_ext.head.sums import widen
from segacil_ext.segmenter.heads import HEADS
from segacil_ext.team import Team

_LEARNING_RATE, _EPOCHS = 0.01, 5  # chosen on held-out training images, with DINOv2-S


class FineTunedHead(Head):
    """Cross-entropy and SGD, an image at a time."""

    kind = "fine-tuned"
    run_settings = ()
    learns_by_batch = True

    def __init__(self, in_features: int, ignore_index: int = 255) -> None:
        super().__init__(ignore_index)
        self.adopt(
            {
                "projection": torch.zeros(in_features, 0),
                "bias": torch.zeros(0),
                "counts": torch.zeros(0, dtype=torch.int64),
            }
        )

    def forward(self, features: Tensor, *, balanced: bool = True) -> Tensor:
        held = self._held
        scores = inputs.as_rows(features).cpu() @ held["projection"] + held["bias"]
        return shaped_scores(scores.double(), held["counts"], features)

    def begin_step(self, method: Method, team: Team) -> Step:
        return _Descent(self)

    def arguments(self) -> dict[str, Any]:
        return {"in_features": self.in_features, "ignore_index": self.ignore_index}

    def tensors(self) -> Tensors:
        return dict(self._held)

    def adopt(self, tensors: Tensors) -> None:
        self._held = tensors

    def move(self, device: torch.device) -> None:
        """It stays on the CPU."""


class _Descent(Step):
    def __init__(self, head: FineTunedHead) -> None:
        super().__init__(head)
        self._images: list[tuple[Tensor, Tensor]] = []

    def learn(self, features: Tensor, labels: Tensor) -> None:
        found = inputs.labelled_rows(features, labels, labels.numel())
        self._images += [(rows.cpu(), own.cpu()) for rows, own in found]

    def commit(self) -> StepReport:
        images, head = self._images, self._head
        added = torch.cat([labels for _, labels in images]).bincount(minlength=len(head.counts))
        held = {name: widen(tensor, len(added)) for name, tensor in head.tensors().items()}
        held["counts"] += added
        generator = torch.Generator().manual_seed(0)
        for _ in range(_EPOCHS):
            for index in torch.randperm(len(images), generator=generator):
                rows, labels = images[index]
                scores = rows @ held["projection"] + held["bias"]
                error = (scores.softmax(1) - one_hot(labels, len(added))) / len(labels)
                held["projection"] -= _LEARNING_RATE * rows.T @ error
                held["bias"] -= _LEARNING_RATE * error.sum(0)
        head.adopt(held)
        return StepReport(int(added.sum()), len(added), "online")


HEADS[FineTunedHead.kind] = FineTunedHead
