"""What the head learns of objects, beside each row's class. The sums depend on every constant here.

A row has three targets: whether it is in an object's core, and the direction to that object's
centre, down and across. Between two objects the first falls, and the others point apart.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segacil_ext.objects.numbering import areas
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Window, widened, within

TARGETS, ONE = 3, 64  # as integers

_RIM, _RIM_SHARE = 7, 0.35  # its width on the canvas, and at most of an object's radius


class Shapes(NamedTuple):
    """Of each number."""

    labels: NDArray[np.int64]
    pixels: NDArray[np.int64]
    centres: NDArray[np.float64]  # (numbers, 2)
    edges: NDArray[np.int64]  # its pixels beside others that are labelled
    touches: NDArray[np.bool_]  # another object of its class
    is_whole: NDArray[np.bool_]  # or else it mostly borders on no label, as a stroke does


def shapes_of(numbers: Plane, ids: Plane) -> Shapes:
    """`ids` are the classes, and are negative where there is no label."""
    pixels = areas(numbers)
    labels, down, across, edges, open_edges, touching = np.zeros((6, len(pixels)), np.int64)
    for band in numbers.bands():
        if not (own := numbers.read(band)).any():
            continue
        wider = widened(band, 1, numbers.size)
        borders = _borders(numbers.read(wider), ids.read(wider))
        for total, border in zip((edges, open_edges, touching), borders, strict=True):
            total += np.bincount(own[border[within(band, wider)]], minlength=len(pixels))
        y, x = np.nonzero(own)
        labels[inside := own[y, x]] = ids.read(band)[y, x]
        np.add.at(down, inside, y + band[0].start)
        np.add.at(across, inside, x)
    centres = np.stack([down, across], 1) / np.maximum(pixels, 1)[:, None]
    return Shapes(
        labels, pixels, centres, edges, touching > 0, (edges >= open_edges) & (pixels > 0)
    )


def targets_at(
    numbers: Plane, ids: Plane, shapes: Shapes, scale: float, down: Array, across: Array
) -> NDArray[np.int8]:
    """(pixels, TARGETS). `scale` is the canvas's."""
    own, rim = numbers.at(down, across), _RIM / scale
    depths = np.zeros(len(own))
    for band in numbers.bands():
        if (here := (down >= band[0].start) & (down < band[0].stop) & (own > 0)).any():
            wider = widened(band, math.ceil(rim) + 1, numbers.size)
            depths[here] = _depths(numbers, ids, wider)[down[here] - wider[0].start, across[here]]
    radii = 2 * shapes.pixels / np.maximum(shapes.edges, 1)  # of a disc, and the width of a strip
    is_core = depths > np.minimum(_RIM_SHARE * radii[own], rim)
    way = shapes.centres[own] - np.stack([down, across], 1)
    way *= shapes.is_whole[own, None] / (np.sqrt((way * way).sum(1, keepdims=True)) + 1)
    return np.asarray(np.rint(np.column_stack([is_core, way]) * ONE) * (own > 0)[:, None], np.int8)


def weights(numbers: Plane) -> NDArray[np.float64]:
    """How much more often each number's pixels are sampled. Small objects are the hard ones."""
    pixels = areas(numbers)[1:].astype(float)
    roots = np.sqrt(np.maximum(pixels, 1))
    shares = 1 / (roots * np.sqrt(roots))
    return np.append(1, shares * (pixels.sum() / (math.fsum(shares * pixels) or 1)))


def _borders(numbers: Array, ids: Array) -> Array:
    """The pixels beside another label or object; beside no label; and beside one of their kind."""
    found = np.zeros((3, *numbers.shape), bool)
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        differ, is_open = numbers[first] != numbers[second], (ids[first] < 0) | (ids[second] < 0)
        alike = (numbers[first] > 0) & (numbers[second] > 0) & (ids[first] == ids[second])
        for own, meets in zip(found, (differ & ~is_open, is_open, differ & alike), strict=True):
            own[first] |= meets
            own[second] |= meets
    return found


def _depths(numbers: Plane, ids: Plane, window: Window) -> Array:
    """From each pixel's centre to the nearest edge."""
    from scipy.ndimage import distance_transform_edt

    edges = _borders(numbers.read(window), ids.read(window))[0]
    return np.asarray(distance_transform_edt(~edges) + 0.5 if edges.any() else edges + np.inf)
