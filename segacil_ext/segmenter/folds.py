"""Cuts masks into folds, where there are too few images to hold whole ones out."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from segacil_ext.labels.classes import VOID
from segacil_ext.labels.marks import Marks, looked_up
from segacil_ext.raster import shapes
from segacil_ext.raster.packed import kept
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Size, Window, size_of

FEWEST_IMAGES = 3  # for whole ones to be held out
WITHIN = 4  # folds. Each costs `evaluate` a prediction of every image


class Cuts(NamedTuple):
    by: str
    planes: list[Plane]  # each pixel's fold
    regions: Counter[int]  # of each class


def cut(masks: Sequence[Plane]) -> Cuts:
    """Into whole strokes or polygons, which each class deals out in turn, or else into strips."""
    dealt = Counter[int]()
    if all(Marks.of_bytes(mask).is_sparse for mask in masks):
        return Cuts("regions", [kept(_regions(mask, dealt)) for mask in masks], dealt)
    strips = [kept(Plane.made(mask.size, partial(_strips, mask.size))) for mask in masks]
    return Cuts("blocks", strips, dealt)


def _regions(mask: Plane, dealt: Counter[int]) -> Plane:
    regions, folds = [], [0]
    for region, label in shapes.traced(mask, VOID, connectivity=8):
        regions.append(region)
        folds.append(dealt[label] % WITHIN)
        dealt[label] += 1
    return shapes.drawn(regions, mask.size).map(partial(looked_up, np.array(folds, np.uint8)))


def _strips(size: Size, window: Window) -> Array:
    axis = int(size[1] >= size[0])
    strips = np.arange(size[axis])[window[axis]] * WITHIN // size[axis]
    return np.broadcast_to(np.expand_dims(strips.astype(np.uint8), 1 - axis), size_of(window))
