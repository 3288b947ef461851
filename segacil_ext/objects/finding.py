"""From a predicted mask to its objects: by a relief that was learned, or by their shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from segacil_ext.objects.numbering import areas
from segacil_ext.objects.splitting import BLOCK, Objects, Relief, split
from segacil_ext.raster.grid import Grid
from segacil_ext.raster.packed import Packed, Spool
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Window, blocks, size_of, widened, within

LEVELS = 128  # of a learned height of 1, which is an object's core

# Of learned heights. They were chosen on training images, each predicted from the others.
_FLOOR, _STEP = round(0.05 * LEVELS), round(0.05 * LEVELS)  # an outline; a dip between two tops
_FAINT, _CLEAR, _SURE = (round(share * LEVELS) for share in (0.4, 0.58, 0.6))  # tops

# A relief may be low on an object of a new size or shape. It cannot overrule a mask this confident.
_CERTAIN = 235

_DEPTH_LEVELS, _DEEPEST = 16, 96  # to a pixel; and the pixels beyond which all is one object
_NECK = 0.8  # of the narrower part's width
_SPECK = 16  # pixels, where nothing is known of the objects


@dataclass(frozen=True)
class Counting:
    """How a model's objects are found."""

    is_object: Sequence[bool]  # each class
    least: Sequence[float] | None = None  # the pixels of each class's smallest
    by_shape: bool = True  # since it has not learned what two that touch look like
    min_pixels: float | None = None  # the user's, in place of `least`

    def above(self, area: float | None, grid: Grid) -> "Counting":
        """With that least area for every class: in the grid's unit, or else in pixels."""
        if area is None:
            return self
        pixel = float(grid.areas([grid.size[0] / 2], [grid.size[1] / 2])[0]) if grid.scale else 1
        return replace(self, min_pixels=area / pixel)


def find(
    mask: Plane, confidence: Plane, heights: Plane | None, how: Counting, spool: Spool | None = None
) -> Objects:
    """Their kinds are the mask's classes, plus 1."""
    table = np.zeros(max(256, len(how.is_object) + 1), np.int16)
    table[: len(how.is_object)] = np.multiply(how.is_object, np.arange(len(how.is_object)) + 1)
    kinds = mask.map(table.take)
    least = np.append(0, [_SPECK] * len(how.is_object) if how.least is None else how.least)
    if how.min_pixels is not None:  # splitting joins specks, and must not join what is unwanted
        usual = replace(how, least=least[1:].clip(max=how.min_pixels).tolist(), min_pixels=None)
        found = find(mask, confidence, heights, usual, spool)
        return _only(found, areas(found.numbers) >= how.min_pixels)
    if heights is None:
        return split(kinds, _shape_of(kinds, spool), least.tolist(), spool)
    kinds = kinds.map(
        lambda own, high, sure: own * ((high > _FLOOR) | (sure >= _CERTAIN)), heights, confidence
    )
    relief = Relief(heights, _SURE, lambda top, low: top >= _FAINT and top - low > _STEP)
    found = _without_faint(split(kinds, relief, least.tolist(), spool), heights, confidence)
    if not how.by_shape:
        return found
    parts = split(
        found.numbers, _shape_of(found.numbers, spool), least[found.kinds].tolist(), spool
    )
    return Objects(parts.numbers, found.kinds[parts.kinds])


def _without_faint(found: Objects, heights: Plane, confidence: Plane) -> Objects:
    count = len(found.kinds)
    is_clear, margins = np.zeros(count, bool), np.zeros(count)
    for band in found.numbers.bands():
        if (numbers := found.numbers.read(band)).any():
            is_clear[numbers[heights.read(band) >= _CLEAR]] = True
            margins += np.bincount(
                numbers.ravel(), confidence.read(band).ravel() - float(_CERTAIN), count
            )
    return _only(found, is_clear | (margins >= 0))


def _only(found: Objects, wanted: Array) -> Objects:
    stays = wanted & (np.arange(len(wanted)) > 0)
    renumbered = (stays.cumsum() * stays).astype(np.int32)
    return Objects(found.numbers.map(renumbered.take), np.append(0, found.kinds[stays]))


def _shape_of(kinds: Plane, spool: Spool | None) -> Relief:
    """The depth within a region. It is cut where it narrows to a neck."""
    depths = Packed(kinds.size, spool)
    for window in blocks(kinds.size, BLOCK):
        depths.write(window, _depths(kinds, window))

    def holds_apart(top: int, low: int) -> bool:
        return low < _NECK * top and top - low > _DEPTH_LEVELS

    return Relief(depths.plane(), _DEEPEST * _DEPTH_LEVELS, holds_apart)


def _depths(kinds: Plane, window: Window) -> Array:
    from scipy.ndimage import distance_transform_edt
    from skimage.segmentation import find_boundaries

    if not kinds.read(window).any():
        return np.zeros(size_of(window), np.uint16)
    wider = widened(window, _DEEPEST + 2, kinds.size)
    edges = find_boundaries(kinds.read(wider))
    depths = distance_transform_edt(~edges) + 0.5 if edges.any() else edges + np.inf
    return np.asarray(
        np.minimum(depths[within(window, wider)], _DEEPEST) * _DEPTH_LEVELS, np.uint16
    )
