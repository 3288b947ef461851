"""What a model's first step chooses, from a few of its images and masks.

Cells are for objects in varied photographs, where the encoder's sense of the whole scene counts.
Pixels are for all else. docs/internals/rows.md has the rules.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import normalize, one_hot

from segacil_ext.encoders.base import groups_objects
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.features.advice import GridFit
from segacil_ext.features.likeness import shared
from segacil_ext.features.picks import Picks
from segacil_ext.features.whole import WholeCells
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.dataset import Sample
from segacil_ext.labels.marks import Marks
from segacil_ext.labels.survey import Survey
from segacil_ext.objects.targets import shapes_of
from segacil_ext.raster.given import as_raster
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size, whole
from segacil_ext.settings import OBJECTS, ModelSettings

IMAGES, _MOST_PIXELS = 8, 2**25  # that the choice is made from

_FINE_ENOUGH = 0.85  # the mean IoU of masks that are redrawn in cells
_ONE_SCENE = 0.25  # the mean cosine between the cells of images that all show one kind of thing
_TELLS_APART = 0.7  # the IoU that masks keep when they are shared among similar cells
_ENLARGED = 560**2  # pixels, for images of at least a quarter of that
_GLANCE = 512, 512
_TILED_SCALES = 0.25, 0.5, 1.0
_LARGE = 2**21  # pixels, beyond which an image is worked on as coarsely as its masks allow

_SMALL, _SMALL_WIDTH = 0.25, 32  # a quantile of the objects, and its width on the canvas
_OBJECTS_SCALES = 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 2.5, 3.0

Pair = tuple[Raster, Marks]


class Choice(NamedTuple):
    settings: dict[str, Any]
    reason: str  # one line, or none if there was nothing to choose


def read(
    survey: Survey, samples: Iterable[Sample], intake: Intake, *, objects: bool = False
) -> list[Pair]:
    """The same few, whatever their order and their names. Those with objects come first."""
    readings, pairs = survey.readings, []
    ranked = sorted(samples, key=lambda s: (not readings[s].classes, readings[s].image_digest))
    for sample in ranked[:IMAGES]:
        picture, drawn = sample.opened()
        marks = Marks.of_bytes(drawn.classes)
        pairs.append(
            (as_raster(picture, intake), marks.with_objects(drawn.objects) if objects else marks)
        )
        if sum(math.prod(raster.size) for raster, _ in pairs) > _MOST_PIXELS:
            break
    return pairs


def choose(
    encoder: nn.Module,
    bounds: Preprocessing,
    pairs: Sequence[Pair],
    given: ModelSettings,
    unset: Collection[str],
) -> Choice:
    """`given` are the settings as they stand, and the choice is of those that are `unset`."""
    if given.kind_of_row == OBJECTS and "scale" in unset:
        return _scale_for_objects([marks for _, marks in pairs], enlarges=groups_objects(encoder))
    if not pairs or given.is_of_pixels:
        return Choice({}, "")
    recipe = WholeCells(encoder, bounds, None, Intake(), None)
    images, is_whole = _Images(recipe, pairs), given.propagate or "min_pixels" not in unset
    may_scale = "scale" in unset and not is_whole
    scale, kept = (
        (given.scale, images.fit_at(given.scale)) if given.scale else images.coarsest(may_scale)
    )
    may_change = "features" in unset and not is_whole and images.suit_filters()

    settings: dict[str, Any]
    if may_change and (why := images.against_cells(kept)):
        settings, words = {"features": "pixels"}, [f"pixels, since {why}"]
        if given.scale:
            settings |= {"scale": [given.scale * zoom for zoom in given.zooms or ()]}
        else:
            settings |= {"scale": (scale := images.scale_for_pixels()), "zooms": ()}
            words += [f"at scale {scale:g}, which these masks allow"] * (scale < 1)
        return Choice(settings, f"Chose {', '.join(words)}")

    settings, words = {"features": "cells"}, []
    if scale != given.scale:
        settings["scale"], words = scale, [f"in tiles at scale {scale:g}, which these masks need"]
    elif not scale and groups_objects(recipe.encoder):
        if "min_pixels" in unset and images.may_enlarge():
            settings["min_pixels"], words = _ENLARGED, ["with small images enlarged"]
        if "propagate" in unset and given.refine and images.tells_objects_apart():
            settings["propagate"] = True
            words.append("with propagation, as the features tell the objects apart")
    kind = "cells, since these are varied pictures of large objects" if may_change else "cells"
    return Choice(settings, f"Chose {', '.join([kind, *words])}" if may_change or words else "")


def _scale_for_objects(marks: Sequence[Marks], *, enlarges: bool) -> Choice:
    """Filters alone see no more in an image that is enlarged."""
    shapes = [shapes_of(own.objects, own.ids) for own in marks if own.objects]
    if not (sizes := [size for own in shapes for size in own.pixels[1:][own.is_whole[1:]]]):
        return Choice({}, "")
    width = math.sqrt(4 * float(np.quantile(sizes, _SMALL)) / math.pi)
    scales = (scale for scale in _OBJECTS_SCALES if enlarges or scale <= 1)
    scale = min(scales, key=lambda scale: abs(math.log(scale * width / _SMALL_WIDTH)))
    reason = f"Chose the scale {scale:g}, since the smaller objects are {width:.0f} pixels wide"
    return Choice({"scale": scale, "zooms": ()}, reason)


class _Images:
    def __init__(self, recipe: WholeCells, pairs: Sequence[Pair]) -> None:
        self._recipe, self._pairs, self._stride = recipe, pairs, recipe.stride()
        self._pixels = median(math.prod(raster.size) for raster, _ in pairs)
        self._encoded: list[tuple[torch.Tensor, torch.Tensor]] = []

    def suit_filters(self) -> bool:
        """Floats that a caller has normalised do not."""
        floats = (r.read(whole(r.size)) for r, _ in self._pairs if r.dtype.is_floating_point)
        return all(-0.01 <= values.min() <= values.max() <= 1.01 for values in floats)

    def against_cells(self, kept: float) -> str:
        rasters = [raster for raster, _ in self._pairs]
        if 2 * sum(marks.is_sparse for _, marks in self._pairs) > len(rasters):
            return "the masks are mostly unlabelled"
        if any(raster.is_deep or raster.shape[0] > 3 for raster in rasters):
            return "these images hold measurements, of more than 8 bits or three bands"
        if kept < _FINE_ENOUGH:
            return f"cells are too coarse for these masks, and keep a mean IoU of {kept:.0%}"
        if all((values := r.at_most(_GLANCE))[0].equal(values[1]) for r in rasters):
            return "these images are grey, as micrographs are"
        if groups_objects(self._recipe.encoder):
            mean = torch.cat([cells.flatten(0, 1) for cells, _ in self._cells()]).mean(0)
            if mean.square().sum() > _ONE_SCENE:
                return "these images all show one kind of scene"
        return ""

    def coarsest(self, may_scale: bool) -> tuple[float | None, float]:
        """The scale of cells that draws the masks, and how well. None sees each image whole."""
        bounds = self._recipe.preprocessing
        best: tuple[float | None, float] = None, self._fit(lambda size: bounds.size(*size))
        for scale in _TILED_SCALES if may_scale else ():
            if best[1] < _FINE_ENOUGH and self._pixels * scale**2 > bounds.max_pixels:
                best = scale, self.fit_at(scale)
        return best

    def scale_for_pixels(self) -> float:
        """Cells of twice the encoder's side must still draw the masks."""
        scale, is_full = 1.0, not any(marks.is_sparse for _, marks in self._pairs)
        while (
            is_full and self._pixels * scale**2 > _LARGE and self.fit_at(scale / 4) > _FINE_ENOUGH
        ):
            scale /= 2
        return scale

    def fit_at(self, scale: float) -> float:
        return self._fit(lambda size: (round(size[0] * scale), round(size[1] * scale)))

    def may_enlarge(self) -> bool:
        bounds = self._recipe.preprocessing
        return bounds.min_pixels < _ENLARGED <= min(bounds.max_pixels, 4 * self._pixels)

    def tells_objects_apart(self) -> bool:
        """A class counts by the root of its cells, so that a speck does not decide."""
        hits, unions = torch.zeros(2, 1 + max(max(marks.held) for _, marks in self._pairs))
        for cells, labels in self._cells():
            true = one_hot(labels - IGNORED, len(hits) + 1)[..., 1:]
            drawn = one_hot(shared(true.movedim(-1, 0).float(), cells).argmax(0), len(hits))
            hits += (true & drawn)[labels != IGNORED].sum(0)
            unions += (true | drawn)[labels != IGNORED].sum(0)
        weights = unions.sqrt()
        return bool((hits / weights.clamp(min=1)).sum() > _TELLS_APART * weights.sum())

    def _fit(self, seen: Callable[[Size], Size]) -> float:
        fit = GridFit()
        for raster, marks in self._pairs:
            height, width = (max(1, side // self._stride) for side in seen(raster.size))
            fit.add(marks, (height, width))
        return fit.mean_iou()

    def _cells(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each image's (h, w, d) cells of length 1, and their labels. A small view is enough."""
        small = self._recipe.preprocessing.within(
            max(_ENLARGED // 3, self._recipe.preprocessing.min_pixels)
        )
        for raster, marks in self._pairs[len(self._encoded) :]:
            view = replace(self._recipe, preprocessing=small).view(
                Raster(raster.at_most(small.size(*raster.size)))
            )
            numbers = torch.arange(math.prod(view.grid))
            cells = normalize(view.rows(numbers).float().cpu(), dim=1).unflatten(0, view.grid)
            self._encoded.append(
                (cells, Picks.of(marks, view.grid, numbers).labels.view(view.grid))
            )
        return self._encoded
