"""TIFF masks, by the values that they store. A viewer may show them inverted."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from segacil_ext.data.classes import Colour
from segacil_ext.data.images import check_size

if TYPE_CHECKING:
    from tifffile import TiffPage

_JPEG = 6, 7  # the format's numbers for that compression


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def stored_size(path: Path) -> tuple[int, int]:
    with _first_page(path) as page:
        return page.imagelength, page.imagewidth


def read_mask(path: Path) -> tuple[NDArray[Any], list[Colour]]:
    """(H, W) values with any palette, or (H, W, 4) RGBA."""
    height, width = stored_size(path)
    check_size(path, height * width)
    with _first_page(path) as page:
        is_jpeg, table, turn = page.compression in _JPEG, page.colormap, page.tags.valueof(274, 1)
        values = page.asarray() if page.samplesperpixel <= 4 else None
        if values is not None and "S" in page.axes:
            values = np.moveaxis(values, page.axes.index("S"), -1)
    if is_jpeg:
        raise ValueError(f"{path} is a JPEG within, whose compression changes labels; export a PNG")
    if values is None or (values.ndim > 2 and values.dtype != np.uint8):
        raise ValueError(f"{path} has several bands; export one band of class ids")
    values = _upright(values, turn)
    if values.ndim == 3:
        bands = values.shape[2]
        alpha = np.full_like(values[..., 0], 255) if bands == 3 else values[..., -1]
        return np.dstack([values[..., [0, 0, 0] if bands == 2 else [0, 1, 2]], alpha]), []
    if table is None or values.dtype != np.uint8:
        return values, []
    return values, [(r, g, b) for r, g, b in (table >> 8 * (table.max() > 255)).T.tolist()]


def _upright(values: NDArray[Any], orientation: object) -> NDArray[Any]:
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    down, across = (-1 if orientation in flips else 1 for flips in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return values[::down, ::across]


@contextmanager
def _first_page(path: Path) -> Iterator["TiffPage"]:
    import tifffile

    try:
        with tifffile.TiffFile(path) as file:
            yield file.pages.first
    except (ValueError, IndexError, RuntimeError) as error:
        raise ValueError(
            f"{path} is truncated, or cannot be read ({error}); copy it again"
        ) from error
