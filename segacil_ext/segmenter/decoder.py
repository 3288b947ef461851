"""From rows to scores, and from scores to masks."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from segacil_ext.features import Cells
from segacil_ext.head.base import Head
from segacil_ext.segmenter import calibration, refinement, upsampling


class Prediction(NamedTuple):
    mask: Tensor  # (H, W) int16 class ids
    confidence: Tensor | None  # (H, W) uint8: 255 times the probability of each pixel's class


class Decoder:
    """For a head as it stands. `images` are the images of each class, with all images first."""

    def __init__(self, head: Head, images: Sequence[int], *, calibrate: bool, refine: bool) -> None:
        self._head, self.refine = head, refine
        self._sharpness = head.sharpness()
        own_scores = head.own_scores() if calibrate else None
        ones = torch.ones_like(head.counts, dtype=torch.float64)
        self._gains = self._few_image_gains = ones
        if own_scores is not None:
            self._gains = calibration.gains(own_scores)
            self._few_image_gains = ones.new_tensor(calibration.few_image_gains(images))

    @property
    def factors(self) -> Tensor:
        """What `grid_scores` multiplies each class's score by."""
        return self._gains * self._few_image_gains

    def scores(self, rows: Tensor) -> Tensor:
        """With no gain for few images: in pseudo-labels, its errors would stay for good."""
        scores: Tensor = self._head(rows)
        return scores.mul_(self._gains.to(scores.device))

    def grid_scores(self, cells: Cells) -> list[Tensor]:
        """Each image's float32 (classes, h, w) scores, on the finest grid that they have."""
        scores = self.scores(cells.rows)
        scores = scores.mul_(self._few_image_gains.to(scores.device)).float()
        parts = zip(cells.by_image(scores), cells.grids, strict=True)
        maps = [part.unflatten(0, grid).movedim(-1, 0) for part, grid in parts]
        return list(map(refinement.refine, maps, cells.seen)) if self.refine else maps

    def predictions(
        self, cells: Cells, images: Sequence[Tensor], *, confidence: bool = False
    ) -> list[Prediction]:
        """At each image's size, and on its device."""
        made = []
        for scores, image in zip(self.grid_scores(cells), images, strict=True):
            size = image.shape[1], image.shape[2]
            sure = upsampling.confidence(self.logits(scores), *size) if confidence else None
            made.append((upsampling.best_classes(scores, *size), sure, image.device))
        # Only now, with the whole group queued, is a GPU waited for.
        return [
            Prediction(mask.to(device), None if sure is None else sure.to(device))
            for mask, sure, device in made
        ]

    def logits(self, scores: Tensor) -> Tensor:
        """From `grid_scores`. Their softmax is the classes' probabilities."""
        return scores * self._sharpness
