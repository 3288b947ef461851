"""The pixels that a stroke, a polygon, an outline or a predicted region covers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from segacil_ext.paint.messages import Box, Point
from segacil_ext.raster.shapes import drawn
from segacil_ext.raster.windows import Window, widened

_FARTHEST = 2**17

_RIM = 4  # pixels, or half of a thinner region's depth
_SURE = 217  # of 255, where the page's glow of doubt ends. At least half of a region counts as sure


class Shape(NamedTuple):
    window: Window
    inside: NDArray[np.bool_]


def stroke(points: Sequence[Point], width: int, size: Sequence[int]) -> Shape:
    """Of a round brush."""
    window = _around(points, width / 2 + 1, size)
    canvas, pen = _canvas(window)
    path, before = _inside(points, window), width // 2
    pen.line(path * (1 + (len(path) == 1)), 1, width)
    for x, y in path if width > 1 else ():
        pen.ellipse((x - before, y - before, x - before + width - 1, y - before + width - 1), 1)
    return Shape(window, np.asarray(canvas) > 0)


def polygon(points: Sequence[Point], size: Sequence[int]) -> Shape:
    canvas, pen = _canvas(window := _around(points, 1, size))
    pen.polygon(_inside(points, window), 1)
    return Shape(window, np.asarray(canvas) > 0)


def outline(rings: Sequence[Sequence[Point]], size: Sequence[int]) -> Shape:
    window = _around([point for ring in rings for point in ring], 1, size)
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in rings]}
    return Shape(window, drawn([geometry], (size[0], size[1])).read(window) > 0)


def window_of(box: Box, size: Sequence[int]) -> Window:
    return _around([box[:2], box[2:]], 0, size)


def accepted(is_class: NDArray[np.bool_], confidence: NDArray[np.uint8], x: int, y: int) -> Shape:
    """The safe part of the predicted region around that pixel, which must be of the class.

    A prediction's errors lie on its rim and where it is unsure. As labels they would be learned,
    and would outnumber the strokes that say otherwise.
    """
    from scipy import ndimage

    regions, _ = ndimage.label(is_class)
    inside = regions == regions[y, x]
    down, across = (np.flatnonzero(inside.any(axis)) for axis in (1, 0))
    tight = slice(down[0], down[-1] + 1), slice(across[0], across[-1] + 1)
    window = widened(tight, 1, (len(inside), inside.shape[1]))
    inside, confidence = inside[window], confidence[window]
    is_sure = confidence >= min(_SURE, int(np.median(confidence[inside])))
    if inside.all():
        return Shape(window, is_sure)
    depths = ndimage.distance_transform_cdt(inside, "taxicab").clip(0, 2 * _RIM).astype(np.uint8)
    return Shape(window, is_sure & (depths > ndimage.maximum_filter(depths, 4 * _RIM + 1) // 2))


def _around(points: Sequence[Point], margin: float, size: Sequence[int]) -> Window:
    """They may leave the image, but not by so far that drawing never ends."""
    if np.abs(points).max() > _FARTHEST + max(size):
        raise ValueError("a point lies far outside the image")

    def span(values: Sequence[float], count: int) -> slice:
        ends = math.floor(min(values) - margin), math.ceil(max(values) + margin)
        return slice(*(min(max(end, 0), count) for end in ends))

    across, down = zip(*points, strict=True)
    return span(down, size[0]), span(across, size[1])


def _canvas(window: Window) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    down, across = window
    canvas = Image.new("L", (across.stop - across.start, down.stop - down.start))
    return canvas, ImageDraw.Draw(canvas)


def _inside(points: Sequence[Point], window: Window) -> list[tuple[int, int]]:
    return [(math.floor(x) - window[1].start, math.floor(y) - window[0].start) for x, y in points]
