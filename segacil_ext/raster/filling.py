"""Gives pixels with no data the values of the nearest that have some.

Black would be an edge to the filters and the encoder, and so stain what lies beside it. The nearest
values are what lies beyond an image's own border too.
"""

from functools import partial

import numpy as np

from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Window, widened, within

# Rows depend on these, so they must never change.
_BLOCK, _REACH = 1024, 128


def filled(values: Plane, valid: Plane) -> Plane:
    """A pixel has the same values in any window. Far from all data, it may be black."""
    made = Plane(values.size, partial(_filled, values, valid), (_BLOCK, _BLOCK)).kept(
        (_BLOCK, _BLOCK)
    )
    return made if values.block else Plane.of(made.whole())


def _filled(values: Plane, valid: Plane, block: Window) -> Array:
    if valid.read(block).all():
        return values.read(block)
    from scipy.ndimage import distance_transform_edt

    around = widened(block, _REACH, values.size)
    own, known = within(block, around), valid.read(around)
    if not known.any():
        return np.zeros((*known[own].shape, values.depth), values.dtype)
    down, across = distance_transform_edt(~known, return_distances=False, return_indices=True)
    pixels = values.read(around).reshape(-1, values.depth)
    return np.asarray(pixels.take(down[own] * known.shape[1] + across[own], axis=0))
