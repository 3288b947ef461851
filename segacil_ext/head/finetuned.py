"""The baseline that forgets: a linear head that goes on descending on each step's images alone."""

import tempfile
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import one_hot

from segacil_ext.files.container import Tensors
from segacil_ext.fit import Method, StepReport
from segacil_ext.head import inputs
from segacil_ext.head.base import Head, Step, require_classes, shaped_scores
from segacil_ext.head.sums import widen
from segacil_ext.team import Team

_LEARNING_RATE, _EPOCHS = 0.01, 5  # chosen on held-out training images of VOC, with DINOv2-S


class FineTunedHead(Head):
    """Cross-entropy and SGD, an image at a time. `seed` orders the images."""

    kind = "finetune"
    learns_by_batch = True

    def __init__(self, in_features: int, seed: int = 0, ignore_index: int | None = 255) -> None:
        super().__init__(ignore_index)
        self._seed = seed
        self._held = {
            "projection": torch.zeros(in_features, 0),
            "bias": torch.zeros(0),
            "counts": torch.zeros(0, dtype=torch.int64),
        }

    def forward(self, features: Tensor, *, balanced: bool = True) -> Tensor:
        held, features = self._held, self.checked(features)
        require_classes(held["counts"])
        rows = inputs.as_rows(features).to(self.device, torch.float64)
        return shaped_scores(
            rows @ held["projection"].double() + held["bias"], held["counts"], features
        )

    def begin_step(self, method: Method, team: Team) -> Step:
        if team.size > 1:
            raise ValueError("fine-tuning takes one image after another, so it needs one worker")
        return _Descent(self, self._seed)

    def arguments(self) -> dict[str, Any]:
        return {
            "in_features": self.in_features,
            "seed": self._seed,
            "ignore_index": self.ignore_index,
        }

    def tensors(self) -> Tensors:
        return dict(self._held)

    def adopt(self, tensors: Tensors) -> None:
        weight, bias, counts = (tensors[name] for name in self._held)
        if bias.shape != counts.shape or weight.shape != (self.in_features, *counts.shape):
            raise ValueError("the weights do not fit the features and the classes")
        self._held = {name: tensors[name] for name in self._held}

    def move(self, device: torch.device) -> None:
        self._held = {name: tensor.to(device) for name, tensor in self._held.items()}


class _Descent(Step):
    """Every epoch needs all the step's rows, which are tens of GB for VOC. So they wait on disk."""

    def __init__(self, head: FineTunedHead, seed: int) -> None:
        super().__init__(head)
        self._seed, self._added = seed, torch.zeros(0, dtype=torch.int64)
        self._folder = tempfile.TemporaryDirectory()  # it goes with this step
        self._images = 0

    def learn(self, features: Tensor, labels: Tensor) -> None:
        for rows, own in inputs.labelled_rows(features, labels, max(1, labels.numel())):
            save_file(
                {"rows": rows.cpu().contiguous(), "labels": own.cpu()}, self._path(self._images)
            )
            self._images += 1
            counts = own.cpu().bincount(minlength=len(self._added))
            self._added = widen(self._added, len(counts)) + counts

    def commit(self) -> StepReport:
        head = self._head
        classes = max(len(head.counts), len(self._added))
        weight, bias, counts = (widen(tensor, classes) for tensor in head.tensors().values())
        generator = torch.Generator().manual_seed(self._seed % 2**64)
        with self._folder, torch.autocast(head.device.type, enabled=False):
            for _ in range(_EPOCHS):
                for index in torch.randperm(self._images, generator=generator).tolist():
                    saved = load_file(self._path(index), str(head.device))
                    rows, labels = saved["rows"].float(), saved["labels"]
                    error = ((rows @ weight + bias).softmax(1) - one_hot(labels, classes)) / len(
                        labels
                    )
                    weight -= _LEARNING_RATE * rows.T @ error
                    bias -= _LEARNING_RATE * error.sum(0)
        counts += widen(self._added, classes).to(counts.device)
        head.adopt({"projection": weight, "bias": bias, "counts": counts})
        return StepReport(int(self._added.sum()), classes, "online")

    def _path(self, index: int) -> str:
        return f"{self._folder.name}/{index}"
