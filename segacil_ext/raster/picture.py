"""An image as its file stores it, and the limits on one."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from segacil_ext.settings import MAX_BANDS, MAX_PIXELS


@dataclass(frozen=True)
class Picture:
    values: NDArray[Any]  # (H, W, bands), upright, in the file's own type
    name: str  # for messages
    turn: int = 1  # the EXIF orientation that has been applied
    in_colour: bool = True  # its bands are grey, or red, green and blue, and not measured apart


def check_limits(name: object, pixels: float, bands: int = 1) -> None:
    if pixels > MAX_PIXELS:
        raise ValueError(f"{name} is past the limit of {MAX_PIXELS:,} pixels; scale or cut it")
    if bands > MAX_BANDS:
        raise ValueError(f"{name} has {bands} bands, past the limit of {MAX_BANDS}; export fewer")


def valid_turn(tag: object) -> int:
    """An EXIF orientation, from 1 to 8. Like a viewer, it passes over one that makes no sense."""
    return int(tag) if isinstance(tag, int) and 1 <= tag <= 8 else 1


def upright(values: NDArray[Any], turn: int) -> NDArray[Any]:
    values = values.swapaxes(0, 1) if turn > 4 else values
    down, across = (-1 if turn in flips else 1 for flips in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return values[::down, ::across]


def slice_name(path: object, index: int | None) -> str:
    """None stands for the one image of a file that is no stack."""
    return str(path) if index is None else f"{path}[{index + 1}]"
