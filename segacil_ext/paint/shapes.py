"""The pixels that a stroke, a polygon or a predicted region covers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from segacil_ext.paint.messages import Point
from segacil_ext.raster.windows import Window

_FARTHEST = 2**17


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


def region(allowed: NDArray[np.bool_], x: int, y: int) -> Shape:
    """The allowed pixels that are connected to that one, which must be one of them."""
    from scipy import ndimage

    regions, _ = ndimage.label(allowed)
    inside = regions == regions[y, x]
    down, across = (np.flatnonzero(inside.any(axis)) for axis in (1, 0))
    window = slice(down[0], down[-1] + 1), slice(across[0], across[-1] + 1)
    return Shape(window, inside[window])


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
