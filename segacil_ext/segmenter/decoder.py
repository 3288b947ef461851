"""From images to scores, and from scores to masks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from segacil_ext.encoders.base import Encoder
from segacil_ext.errors import about
from segacil_ext.features import Featuriser, Pixels, Tiled, WholeCells
from segacil_ext.features.base import Size, Window
from segacil_ext.features.cells import Cells
from segacil_ext.features.tiled import BLOCK_PIXELS, Block, Scene
from segacil_ext.head.base import NEVER, Head
from segacil_ext.ops.pixels import SMOOTHING_REACH, cells_under, smooth
from segacil_ext.progress import in_parts
from segacil_ext.segmenter import calibration, propagation, refinement
from segacil_ext.segmenter.upsampling import Piece
from segacil_ext.settings import ModelSettings

_BLOCK_SCORES = 2**24  # so a model of many classes takes smaller blocks


class Prediction(NamedTuple):
    mask: Tensor  # (H, W) int16 class ids
    confidence: Tensor | None  # (H, W) uint8: 255 times the probability of each pixel's class


class Decoder:
    """For a head as it stands. `images` are the images of each class, with all images first."""

    def __init__(
        self, featuriser: Featuriser, head: Head, images: Sequence[int], settings: ModelSettings
    ) -> None:
        self._featuriser, self._head, self.refine = featuriser, head, settings.refine
        self.propagate = propagates(featuriser.encoder, settings)
        self.sharpness = head.sharpness()
        self._of_pixels = isinstance(featuriser, Pixels)
        own_scores = head.own_scores() if settings.calibrate else None
        ones = torch.ones_like(head.counts, dtype=torch.float64)
        self._gains = self._few_image_gains = ones
        self.leads = torch.zeros_like(ones)  # added to the scores, after their `factors`
        if own_scores is not None and self._of_pixels:
            self._gains = calibration.pixel_gains(own_scores)
            self.leads = calibration.pixel_leads(own_scores)
        elif own_scores is not None:
            self._gains = calibration.gains(own_scores)
            self._few_image_gains = ones.new_tensor(calibration.few_image_gains(images))

    @property
    def factors(self) -> Tensor:
        """What a prediction multiplies each class's score by."""
        return self._gains * self._few_image_gains

    def row_scores(self, rows: Tensor) -> Tensor:
        """With no gain for few images: in pseudo-labels, its errors would stay for good."""
        scores: Tensor = self._head(rows)
        return scores.mul_(self._gains.to(scores.device)).add_(self.leads.to(scores.device))

    def pieces(self, images: Sequence[Tensor]) -> list[Iterable[Piece]]:
        """Each image's scores, on the finest grid that they have."""
        featuriser = self._featuriser
        if isinstance(featuriser, Tiled):
            return [self._in_blocks(featuriser.scene(image)) for image in images]
        assert isinstance(featuriser, WholeCells)
        sizes = [(image.shape[1], image.shape[2]) for image in images]
        return [[piece] for piece in self.of_cells(featuriser.cells(images), sizes)]

    def of_cells(self, cells: Cells, sizes: Sequence[Size]) -> list[Piece]:
        scores = cells.by_image(self._final_scores(cells.values).float())
        if self.propagate:
            scores = list(map(_propagated, scores, cells.by_image(cells.values)))
        parts = zip(scores, cells.grids, strict=True)
        maps = [part.unflatten(0, grid).movedim(-1, 0) for part, grid in parts]
        maps = list(map(refinement.refine, maps, cells.seen)) if self.refine else maps
        return [Piece.whole(own, *size) for own, size in zip(maps, sizes, strict=True)]

    def of_block(self, scene: Scene, part: Window, window: Window, block: Block) -> Piece:
        """`block` is that of `window`, which is `window_around` the part."""
        scores = coarse = self.block_scores(block)
        if self.refine:
            refine = smooth if self._of_pixels else refinement.refine
            scores = refine(scores, scene.picture(window))
        finer = scores.shape[1] // coarse.shape[1]
        corner = window[0].start * finer, window[1].start * finer
        return Piece(part, scores, [step * finer for step in scene.steps], corner)

    def scores(self, images: Sequence[Tensor]) -> list[Tensor]:
        """Float32 (classes, H, W)."""
        return [full for (full,) in self._assembled(images, Piece.upsampled)]

    def probabilities(self, images: Sequence[Tensor]) -> list[Tensor]:
        made = self._assembled(images, lambda piece: piece.probabilities(self.sharpness))
        return [full for (full,) in made]

    def predictions(self, images: Sequence[Tensor], *, confidence: bool) -> list[Prediction]:
        if not confidence:
            return [Prediction(m, None) for (m,) in self._assembled(images, Piece.best_classes)]
        made = self._assembled(images, Piece.best_classes, lambda p: p.confidence(self.sharpness))
        return [Prediction(*both) for both in made]

    def _assembled(
        self, images: Sequence[Tensor], *uses: Callable[[Piece], Tensor]
    ) -> list[list[Tensor]]:
        """What each use makes of each image's pieces, put together on that image's device."""
        made = []
        for image, pieces in zip(images, self.pieces(images), strict=True):
            size, wholes = image.shape[1:], list[Tensor]()
            for piece in pieces:
                parts = [use(piece) for use in uses]
                if parts[0].shape[-2:] == size:
                    wholes = parts
                    continue
                wholes = wholes or [part.new_empty(*part.shape[:-2], *size) for part in parts]
                for whole, part in zip(wholes, parts, strict=True):
                    whole[..., *piece.part] = part
            made.append(wholes)
        # Only now, with the whole group queued, is a GPU waited for.
        return [[t.to(image.device) for t in own] for own, image in zip(made, images, strict=True)]

    def _final_scores(self, rows: Tensor) -> Tensor:
        scores = self.row_scores(rows)
        return scores.mul_(self._few_image_gains.to(scores.device))

    def _in_blocks(self, scene: Scene) -> Iterator[Piece]:
        side = min(BLOCK_PIXELS, scene.stride * math.isqrt(_BLOCK_SCORES // len(self.leads)))
        for part in in_parts(scene.parts(side)):
            window = window_around(scene, part, self._featuriser, refine=self.refine)
            yield self.of_block(scene, part, window, scene.block(window))

    def block_scores(self, block: Block) -> Tensor:
        if staircase := self._head.staircase():
            projection, weight = staircase
            if (scores := block.fused_scores(projection, weight * self.factors)) is not None:
                leads = self.leads.masked_fill(self._head.counts == 0, NEVER)
                return scores.add_(leads.float()[:, None, None])
        return block.scores(self._final_scores)


def propagates(encoder: nn.Module | None, settings: ModelSettings) -> bool:
    """It is part of refinement, for an encoder that suits it and sees each image whole."""
    suits = isinstance(encoder, Encoder) and encoder.groups_objects
    return suits and settings.refine and settings.propagate and settings.scale is None


def require_propagation(encoder: nn.Module | None, settings: ModelSettings) -> None:
    """If it is asked for."""
    if settings.propagate and not propagates(encoder, settings):
        message = "propagation needs refinement, and a DINOv2 that sees each image whole"
        raise about(ValueError(message), "propagate")


def _propagated(scores: Tensor, features: Tensor) -> Tensor:
    few = len(scores) <= propagation.MOST_CELLS
    return propagation.propagate(scores, features) if few else scores


def window_around(scene: Scene, part: Window, featuriser: Featuriser, *, refine: bool) -> Window:
    """A part is scored as far around as refinement looks, so no seam shows."""
    reach = (SMOOTHING_REACH if isinstance(featuriser, Pixels) else refinement.REACH) * refine

    def around(pixels: slice, step: float, count: int) -> slice:
        under = cells_under(pixels, step, count)
        return slice(max(under.start - reach, 0), min(under.stop + reach, count))

    rows, columns = map(around, part, scene.steps, scene.grid)
    return rows, columns
