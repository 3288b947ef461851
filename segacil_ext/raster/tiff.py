"""How a TIFF is laid out. The axes that it declares say what its pages are: those along a channel
axis are the bands of one image, and all others are slices.

tifffile reads microscopes' files, and rasterio reads maps and whatever is too large to hold.
"""

import math
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segacil_ext.files.atomic import stamp_of
from segacil_ext.raster import calibration, maps
from segacil_ext.raster.grid import Grid
from segacil_ext.raster.header import Header
from segacil_ext.raster.picture import check_limits, upright, valid_turn
from segacil_ext.raster.plane import Plane, is_small
from segacil_ext.raster.windows import Size
from segacil_ext.settings import MAX_SLICES, MAX_TIFF_PIXELS

# The format's own numbers.
JPEG = 6, 7
WHITE_IS_ZERO, RGB, PALETTE, CMYK, YCBCR = 0, 2, 3, 5, 6
_ORIENTATION = 274
_GDALS_TAGS = 33550, 33922, 34264, 34735, 42113, 50844

_UNREADABLE = (
    ValueError,
    LookupError,
    RuntimeError,
    TypeError,
    AttributeError,
    ArithmeticError,
    struct.error,
)


class _Slice(NamedTuple):
    series: int
    pages: list[int]


class _Layout(NamedTuple):
    header: Header
    slices: list[_Slice]
    block: Size | None  # of its tiles or strips, if rasterio is to read it


class Stored(NamedTuple):
    """One slice."""

    values: Plane  # upright (H, W, bands)
    page: Any  # tifffile's header of the first
    header: Header
    valid: Plane | None  # by GDAL's mask


class _RefusedError(Exception):
    pass


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def header(path: Path) -> Header:
    return _layout(*_edition(path)).header


def stored(path: Path, index: int | None) -> Stored:
    own, slices, block = _layout(*_edition(path))
    if index is None and len(slices) > 1:
        raise ValueError(f"{path} is a stack of {len(slices)} slices, where one image is needed")
    (number, pages), size = slices[index or 0], own.grid.size
    with _opened(path) as file:
        first, series = file.pages.first, file.series[number]
        _ = first.colormap  # it is read while the file is open
        if block:
            values = maps.values(path, size, block, [series[page].index for page in pages])
        else:
            values = Plane.of(upright(_decoded(file, series, pages), own.turn))
    valid = maps.validity(path, size, block or (8, 8), is_tiff=True) if own.has_mask else None
    return Stored(values, first, own, valid)


def _decoded(file: Any, series: Any, pages: list[int]) -> Any:
    first = file.pages.first
    if series.is_truncated:  # ImageJ gives a large stack only one header
        values = np.empty((len(pages), first.size), series.dtype)
        for page, out in zip(pages, values, strict=True):
            file.filehandle.seek(series.dataoffset + page * first.nbytes)
            file.filehandle.read_array(file.byteorder + series.dtype.char, first.size, out=out)
    else:
        values = file.asarray(key=pages, series=series)
    parts = list(values.reshape(-1, *first.shaped[2:]))
    return np.concatenate(parts, 2) if parts[1:] else parts[0]


def _edition(path: Path) -> tuple[Path, object]:
    return path.absolute(), stamp_of(path)


def _layout(path: Path, edition: object) -> _Layout:
    """The files beside it may have changed, though it has not."""
    layout, is_gdals = _own_layout(path, edition)
    if not (is_gdals or maps.has_sidecar(path)) or not (found := maps.describe(path, is_tiff=True)):
        return layout._replace(block=None) if is_small(layout.header.grid.size) else layout
    own = layout.header
    grid = found.grid if found.grid.is_map and own.turn == 1 else own.grid
    own = replace(own, grid=grid, no_data=found.no_data, has_mask=found.has_mask and own.turn == 1)
    is_plain = len(layout.slices) == 1 or not is_small(grid.size)
    return _Layout(own, layout.slices, layout.block if is_plain else None)


@lru_cache(16)
def _own_layout(path: Path, _: object) -> tuple[_Layout, bool]:
    with _opened(path) as file:
        first, alike = file.series[0].keyframe, _images(file)
        size, turn = (
            (first.imagelength, first.imagewidth),
            valid_turn(first.tags.valueof(_ORIENTATION)),
        )
        axes = list(map(_page_axes, alike.values()))
        bands = first.samplesperpixel * axes[0].get("C", 1)
        count = sum(math.prod(own.values()) // own.get("C", 1) for own in axes)
        if count > MAX_SLICES:
            raise _RefusedError(f"is past the limit of {MAX_SLICES:,} slices; cut it")
        slices = [one for series in alike.items() for one in _slices(*series)]
        block = _block(file) if turn == 1 else None
        scale, steps = calibration.of_tiff(file)
        is_gdals = any(code in first.tags for code in _GDALS_TAGS) or any(
            s.keyframe.is_mask for s in file.series
        )
        may_be_slices = file.is_shaped and file.series[0].axes == "SYX" and first.photometric == RGB
        check = _shortfall(file, count * axes[0].get("C", 1))
    check_limits(path, math.prod(size), bands, MAX_TIFF_PIXELS if block else None)
    if check:
        raise ValueError(f"{path} is truncated: {check}; copy it again")
    along = {axis: n for axis, n in axes[0].items() if axis != "C"}
    along = along if math.prod(along.values()) == count else {"I": count}
    if turn > 4:
        size, scale = size[::-1], scale and scale._replace(down=scale.across, across=scale.down)
    own = Header(Grid(size, scale), turn, along, steps, may_be_slices=may_be_slices)
    return _Layout(own, slices, block), is_gdals


def _images(file: Any) -> dict[int, Any]:
    """Its series, without thumbnails and masks."""
    first, found = file.series[0].keyframe, {}
    for number, series in enumerate(file.series):
        page = series.keyframe
        is_aside = series.name.casefold().startswith(("label", "macro", "thumbnail", "overview"))
        is_aside |= 2 * page.imagewidth <= first.imagewidth and not file.is_ome
        if number and (page.is_mask or page.is_reduced):
            continue
        if page.shape == first.shape:
            found[number] = series
        elif not is_aside:
            sizes = " and ".join(" × ".join(map(str, one.shape)) for one in (first, page))
            raise _RefusedError(
                f"holds scenes of different sizes, {sizes}; save each scene by itself"
            )
    return found


def _shortfall(file: Any, pages: int) -> str:
    """A half-copied stack would pass for its first slices."""
    handle, last = file.filehandle, file.pages[-1]
    if (
        declared := (file.imagej_metadata or {}).get("images", 1)
    ) > pages * file.pages.first.samplesperpixel:
        return f"it declares {declared} pages, and holds {pages}"
    handle.seek(file.pages.next_page_offset)
    following = handle.read(file.tiff.offsetsize)
    ends = map(sum, zip(last.dataoffsets, last.databytecounts, strict=False))
    if (
        struct.unpack(file.tiff.offsetformat, following)[0] + 8 > handle.size
        or max(ends, default=0) > handle.size
    ):
        return "it ends before its last page does"
    return ""


def _block(file: Any) -> Size | None:
    """None if GDAL would read it otherwise than tifffile does, or not in parts."""
    page = file.series[0].keyframe
    is_converted = page.photometric > PALETTE and not (
        page.photometric == YCBCR and page.compression in JPEG
    )
    if is_converted or file.series[0].is_truncated or page.imagedepth > 1:
        return None
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    rows = min(page.rowsperstrip, page.imagelength) if page.compression != 1 else 1
    return (rows, page.imagewidth) if is_small((rows, page.imagewidth)) else None


def _page_axes(series: Any) -> dict[str, int]:
    axes = {axis: n for axis, n in zip(series.axes, series.shape, strict=True) if axis not in "YXS"}
    pages = series.size // series.keyframe.size
    return axes if math.prod(axes.values()) == pages else {"I": pages}


def _slices(number: int, series: Any) -> list[_Slice]:
    if series.is_multifile:
        raise _RefusedError("is one of several files that hold a stack; save them as one")
    axes = _page_axes(series)
    order = np.arange(math.prod(axes.values())).reshape(list(axes.values()))
    order = np.moveaxis(order, list(axes).index("C"), -1) if "C" in axes else order
    return [_Slice(number, pages) for pages in order.reshape(-1, axes.get("C", 1)).tolist()]


@lru_cache(32)  # or each slice of a stack would cost a walk over all its pages
def _parsed(_thread: int, path: Path, _: object) -> Any:
    import tifffile

    return tifffile.TiffFile(path)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with _parsed(threading.get_ident(), *_edition(path)) as file:
            file.filehandle.open()
            yield file
    except _RefusedError as error:
        raise ValueError(f"{path} {error}") from None
    except _UNREADABLE as error:
        message = f"{path} is truncated, or cannot be read ({error}); copy it again"
        raise ValueError(message) from error
