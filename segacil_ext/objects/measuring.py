"""A row of measurements for each object, in its file's own units."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from segacil_ext.objects.splitting import BLOCK, Objects
from segacil_ext.raster.grid import Grid, Scale
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Window, size_of, widened, within

Row = dict[str, Any]

OF_SHAPE = "perimeter", "diameter", "major_axis", "minor_axis", "orientation", "solidity"
COLUMNS = "object", "class", "pixels", "area", "unit", "x", "y", *OF_SHAPE, "confidence", "cut"

_PIXELS = Scale(1, 1, "px")
_LARGEST_BOX = 2**26  # pixels. A larger object's shape is not measured


class Scene(NamedTuple):
    """What lies under the objects."""

    values: Plane  # (H, W, bands), as the file has them
    valid: Plane | None
    confidence: Plane  # from 0 to 255
    grid: Grid


def table(objects: Objects, scene: Scene, names: Sequence[str]) -> list[Row]:
    boxes, sums, is_cut = _gathered(objects, scene)
    pixels, grid, rows = sums[0, 1:], scene.grid, []
    down, across, confidence, *means = sums[1:, 1:] / pixels
    each = grid.areas(down, across) if grid.scale and len(pixels) else np.ones(len(pixels))
    x, y = _places(grid, down, across)
    for number, region in _regions(objects.numbers, boxes):
        n = number - 1
        scale = (grid.scale if grid.is_even else grid.scale_at(down[n], across[n])) or _PIXELS
        area, kind = float(pixels[n] * each[n]), names[objects.kinds[number] - 1]
        own = number, kind, int(pixels[n]), area, scale.squared, float(x[n]), float(y[n])
        last = float(confidence[n]) / 255, bool(is_cut[number])
        row = dict(zip(COLUMNS, (*own, *_shape(region, scale, area), *last), strict=True))
        rows.append(
            row
            | {
                f"mean_{band}": float(own[n]) if np.isfinite(own[n]) else None
                for band, own in enumerate(means, 1)
            }
        )
    return sorted(rows, key=lambda row: row["object"])


def _places(grid: Grid, down: Array, across: Array) -> tuple[Array, Array]:
    if grid.transform is not None:
        return grid.placed(across, down)
    scale = grid.scale or _PIXELS
    return across * scale.across, down * scale.down


def _gathered(objects: Objects, scene: Scene) -> tuple[Array, Array, Array]:
    """Each number's box; its pixels and their sums; and whether it meets the border or no data."""
    from scipy.ndimage import binary_erosion

    count, size = len(objects.kinds), objects.numbers.size
    boxes = np.repeat([[max(size)], [max(size)], [0], [0]], count, 1)  # top, left, bottom, right
    sums, is_cut = np.zeros((4 + scene.values.depth, count)), np.zeros(count, bool)
    for band in objects.numbers.bands():
        y, x = np.nonzero(numbers := objects.numbers.read(band))
        if not len(own := numbers[y, x]):
            continue
        wider, down = widened(band, 1, size), y + band[0].start
        valid = scene.valid.read(wider) if scene.valid else np.ones(size_of(wider), bool)
        is_cut[own[~binary_erosion(valid)[within(band, wider)][y, x]]] = True
        for axis, places in enumerate((down, x)):
            np.minimum.at(boxes[axis], own, places)
            np.maximum.at(boxes[axis + 2], own, places + 1)
        under = scene.confidence.read(band)[y, x], *scene.values.read(band)[y, x].T
        for total, values in zip(sums, (None, down + 0.5, x + 0.5, *under), strict=True):
            total += np.bincount(own, values, count)
    return boxes, sums, is_cut


def _regions(numbers: Plane, boxes: Array) -> Iterator[tuple[int, Array | None]]:
    """Each object within its box. Those that begin in one block are read together."""
    is_large = (boxes[2:] - boxes[:2]).max(0) > BLOCK[0]
    owners = np.where(
        is_large,
        -np.arange(boxes.shape[1]),
        boxes[0] // BLOCK[0] * numbers.size[1] + boxes[1] // BLOCK[1],
    )
    order = np.argsort(owners[1:], kind="stable") + 1
    for group in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else ():
        window = _window(*boxes[:2, group].min(1), *boxes[2:, group].max(1))
        values = numbers.read(window) if math.prod(size_of(window)) <= _LARGEST_BOX else None
        for number in group.tolist():
            box = within(_window(*boxes[:, number]), window)
            yield number, None if values is None else values[box] == number


def _window(top: int, left: int, bottom: int, right: int) -> Window:
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def _shape(region: Array | None, scale: Scale, area: float) -> list[float | None]:
    """scikit-image has a perimeter only for square pixels. Its outline's stretch corrects that."""
    from skimage.measure import find_contours, regionprops

    diameter, sides = math.sqrt(4 * area / math.pi), np.array(scale[:2])
    if region is None:
        return [None, diameter, None, None, None, None]
    (plain,) = (own,) = regionprops(region.view(np.uint8))
    stretch = sides[0]
    if not math.isclose(*sides):
        (own,) = regionprops(region.view(np.uint8), spacing=sides)
        steps = np.concatenate([np.diff(line, axis=0) for line in find_contours(np.pad(region, 1))])
        stretch = np.hypot(*(steps * sides).T).sum() / np.hypot(*steps.T).sum()
    axes = np.multiply(
        (own.axis_major_length, own.axis_minor_length), sides[0] if own is plain else 1
    )
    return list(
        map(float, (plain.perimeter * stretch, diameter, *axes, own.orientation, plain.solidity))
    )
