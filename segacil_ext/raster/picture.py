"""An image as its file stores it, and the limits on one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from segacil_ext.raster.plane import Array, Plane
from segacil_ext.settings import MAX_BANDS, MAX_PIXELS


@dataclass(frozen=True)
class Picture:
    values: Plane  # (H, W, bands), upright, in the file's own type
    name: str  # for messages
    turn: int = 1  # the EXIF orientation that has been applied
    in_colour: bool = True  # its bands are grey, or red, green and blue, and not measured apart
    valid: Plane | None = None  # (H, W): where it has data, unless that is known to be everywhere
    no_data: float | None = None  # the value that stands for none
    # Where its file leaves room for doubt: the same, for an `Intake`'s `bands` and `as_stored`.
    reread: Callable[[int, bool], "Picture"] | None = None

    @property
    def is_deep(self) -> bool:
        return self.values.dtype != np.uint8


def validity(values: Plane, no_data: float | None, *masks: Plane | None) -> Plane | None:
    """A pixel has data unless any of those masks, or its own values, say otherwise."""
    planes = [mask for mask in masks if mask]
    if no_data is not None or values.dtype.kind == "f":
        planes.append(values.map(partial(_has_data, no_data)))
    if not planes:
        return None
    valid = planes[0].map(lambda *all_: reduce(np.logical_and, all_), *planes[1:])
    return None if not valid.block and valid.whole().all() else valid


def is_no_data(values: Array, no_data: float | None) -> Array:
    """Of each band by itself. Floats are compared in their own type, as GDAL does."""
    if values.dtype.kind != "f":
        is_whole = no_data is not None and float(no_data).is_integer()
        return np.asarray(values == int(no_data or 0)) if is_whole else np.zeros(values.shape, bool)
    missing = ~np.isfinite(values)
    if no_data is not None:
        lowest = np.finfo(np.float32).min
        is_lowest = abs(no_data / float(lowest) - 1) < 1e-5  # it is often written with few digits
        with np.errstate(over="ignore"):
            missing |= (
                values <= lowest * 0.99999 if is_lowest else values == values.dtype.type(no_data)
            )
    return np.asarray(missing)


def check_limits(name: object, pixels: float, bands: int = 1, most: int | None = None) -> None:
    if pixels > (most or MAX_PIXELS):
        remedy = "cut it" if most else "save it as a tiled TIFF, which may have any size"
        raise ValueError(f"{name} is past the limit of {most or MAX_PIXELS:,} pixels; {remedy}")
    if bands > MAX_BANDS:
        raise ValueError(f"{name} has {bands} bands, past the limit of {MAX_BANDS}; export fewer")


def valid_turn(tag: object) -> int:
    """An EXIF orientation, from 1 to 8. Like a viewer, it passes over one that makes no sense."""
    return int(tag) if isinstance(tag, int) and 1 <= tag <= 8 else 1


def upright(values: Array, turn: int) -> Array:
    values = values.swapaxes(0, 1) if turn > 4 else values
    down, across = (-1 if turn in flips else 1 for flips in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return values[::down, ::across]


def slice_name(path: object, index: int | None) -> str:
    """None stands for the one image of a file that is no stack."""
    return str(path) if index is None else f"{path}[{index + 1}]"


def _has_data(no_data: float | None, values: Array) -> Any:
    """One band may well be 0, or 255, in a pixel that has data. It is never -9999 or NaN."""
    is_a_colour = values.dtype == np.uint8 or no_data == 0
    missing = np.moveaxis(is_no_data(values, no_data), 2, 0)
    found = reduce(np.logical_and if is_a_colour else np.logical_or, missing)
    if is_a_colour and values.dtype.kind == "f":
        found = found | reduce(np.logical_or, np.moveaxis(~np.isfinite(values), 2, 0))
    return ~found
