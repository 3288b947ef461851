"""`Scorer`: the one loop from rasters to scores, and to whatever is decided from those."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from segacil_ext.features import Recipe
from segacil_ext.features.view import Guides, Part, RowScorer, View
from segacil_ext.head.base import Head, require_classes
from segacil_ext.labels.classes import is_background
from segacil_ext.objects.finding import LEVELS, Counting
from segacil_ext.progress import in_parts
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Window, size_of
from segacil_ext.scoring import relief
from segacil_ext.scoring.calibration import Calibrated, Evidence
from segacil_ext.scoring.stages import stages_for
from segacil_ext.scoring.upsampling import Piece
from segacil_ext.settings import ModelSettings

T = TypeVar("T")
R = TypeVar("R")

_SKETCH_STEP = 3  # the pixels between four cells then fit one strip of the kernel


class Prediction(NamedTuple):
    mask: Tensor  # int16 class ids
    confidence: Tensor | None  # uint8: 255 times the probability of each pixel's class
    heights: Tensor | None = None  # uint8, of the relief


class Scorer:
    """For a head as it stands. With `lore`, its pieces have a relief."""

    def __init__(
        self,
        recipe: Recipe,
        head: Head,
        evidence: Evidence,
        settings: ModelSettings,
        lore: relief.Lore | None = None,
    ) -> None:
        require_classes(head.counts)
        self.recipe, self._stages = recipe, stages_for(recipe.encoder, settings)
        self.head = Calibrated(head, recipe.calibration if settings.calibrate else None, evidence)
        self._reach = max(sum(stage.reach for stage in self._stages), relief.REACH if lore else 0)
        self.lore = lore
        self._rows: RowScorer = relief.WithTargets(self.head, head, lore) if lore else self.head

    def windows(
        self, items: Iterable[tuple[Raster, T]], decide: Callable[[Piece], R]
    ) -> Iterator[tuple[Raster, T, Iterable[tuple[Window, R]]]]:
        """Each raster, what came with it, and what `decide` makes of each of its windows."""

        def decided(view: View) -> Iterator[tuple[Window, R]]:
            for part in in_parts(view.parts(self._reach, self.head.classes)):
                yield part.window, decide(self.score(part))

        for group in self.recipe.groups(items, lambda item: item[0]):
            made: list[Iterable[tuple[Window, R]]]
            made = list(map(decided, self.recipe.views([raster for raster, _ in group])))
            if len(group) > 1:  # all of it is queued before any caller waits for a GPU
                made = list(map(list, made))
            yield from ((*item, windows) for item, windows in zip(group, made, strict=True))

    def score(self, part: Part) -> Piece:
        view = part.view
        known = view.raster.valid.read(part.window) if view.raster.valid else None
        if known is not None and not known.any():
            return Piece.of_no_data(part.window, self.head.classes)
        valid = None if known is None or known.all() else torch.tensor(known)
        every = view.scores(part, self._rows)
        scores = coarse = every[: self.head.classes]
        heights = relief.heights(every[self.head.classes :]) if self.lore else None
        guides = view.guides(part.area) if self._stages else {}
        for stage in self._stages:
            scores = stage.apply(scores, guides[stage.guide])
        finer = scores.shape[1] // coarse.shape[1]
        corner = part.area[0].start * finer, part.area[1].start * finer
        return Piece(part.window, scores, view.finer_steps(finer), corner, valid, heights)

    def traced_stages(self, scores: Tensor, guides: Guides) -> Tensor:
        for stage in self._stages:
            scores = stage.trace(scores, guides[stage.guide])
        return scores

    def whole(
        self, items: Iterable[tuple[Raster, T]], decide: Callable[[Piece], Tensor]
    ) -> Iterator[tuple[Tensor, T]]:
        """`windows`, put together on each raster's device."""
        for raster, item, windows in self.windows(items, decide):
            full = None
            for window, made in windows:
                if size_of(window) == raster.size:
                    full = made
                    continue
                full = made.new_empty(*made.shape[:-2], *raster.size) if full is None else full
                full[..., *window] = made
            assert full is not None
            yield full.to(raster.device), item

    def predict(self, piece: Piece, *, confidence: bool = True) -> Prediction:
        sure = piece.confidence(self.head.sharpness) if confidence else None
        mask = piece.best_classes()
        return Prediction(mask, sure, self._heights(piece, mask.cpu()) if self.lore else None)

    def counting(self, names: Sequence[str]) -> Counting:
        is_object = [bool(label) or not is_background(name) for label, name in enumerate(names)]
        if not self.lore:
            return Counting(is_object)
        least = [*self.lore.least, *[0.0] * (len(names) - len(self.lore.least))]
        return Counting(is_object, least, by_shape=not self.lore.has_touching)

    def _heights(self, piece: Piece, mask: Tensor) -> Tensor:
        if piece.relief is None or self.lore is None:  # it has no data
            return torch.zeros_like(mask, dtype=torch.uint8)
        gains = torch.tensor(self.lore.gains)[mask.int().clamp(0, self.head.classes - 1)]
        heights = replace(piece, scores=piece.relief).upsampled()[0] * gains
        return (heights * LEVELS).clamp(0, 255).byte()

    def sketch(self, part: Part) -> Prediction | None:
        """A rough prediction, where the true one takes several times as long."""
        if (block := part.block().thinned(_SKETCH_STEP)) is None:
            return None
        piece = Piece.whole(block.scores(self.head), *block.size)

        def nearest(pixels: slice, step: float, area: slice, count: int) -> Tensor:
            places = (torch.arange(pixels.start, pixels.stop) + 0.5) * step - 0.5 - area.start
            return torch.clamp((places / _SKETCH_STEP).round().long(), 0, count - 1)

        down, across = map(nearest, part.window, part.view.steps, part.area, block.size)
        planes = piece.best_classes(), piece.confidence(self.head.sharpness)
        return Prediction(*(plane.cpu()[down][:, across] for plane in planes))
