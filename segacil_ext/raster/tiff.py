"""TIFF files, through tifffile. The axes that a file declares say what its pages are: those along a
channel axis are the bands of one image, and all others are slices."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from segacil_ext.raster.picture import Picture, check_limits, slice_name, upright, valid_turn
from segacil_ext.settings import MAX_SLICES

Palette = list[tuple[int, int, int]]

# The format's own numbers.
_JPEG = 6, 7
_WHITE_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 2, 3, 5, 6
_ORIENTATION, _NO_DATA = 274, 42113
_GEO_TAGS = 33550, 33922, 34264, 34735, 34736, 34737

_UNREADABLE = ValueError, LookupError, RuntimeError, TypeError, AttributeError, ArithmeticError


class _Slice(NamedTuple):
    series: int
    pages: list[int]


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]
    slices: list[_Slice]
    axes: dict[str, int]  # that the slices lie along
    geography: list[tuple[Any, ...]]  # the tags that place it on the Earth


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def header(path: Path) -> Header:
    return _header(*_edition(path))


def read_picture(path: Path, index: int | None) -> Picture:
    values, page, turn = _stored(path, index)
    kind, is_one_page = page.photometric, values.shape[2] == page.samplesperpixel
    if kind == _PALETTE and values.shape[2] == 1 and values.itemsize == 1:
        values = np.array(_palette(page), np.uint8)[values[..., 0].astype(np.uint8)]
    elif values.itemsize == 1 and values.dtype != np.int8:
        values = _as_shown(values.astype(np.uint8, copy=False), page) if is_one_page else values
    elif page.tags.get(_NO_DATA) and (missing := values == page.nodata).any():
        values = np.where(missing, np.nan, values.astype(np.float32))
    in_colour = is_one_page and (kind in (_RGB, _PALETTE, _CMYK, _YCBCR) or values.shape[2] == 1)
    return Picture(values, slice_name(path, index), turn, in_colour)


def read_mask(path: Path, index: int | None) -> tuple[NDArray[Any], Palette]:
    """The stored (H, W) values with any palette, or (H, W, 4) RGBA. A viewer may invert them."""
    values, page, _ = _stored(path, index)
    if page.compression in _JPEG:
        raise ValueError(f"{path} is a JPEG within, whose compression changes labels; export a PNG")
    if (bands := values.shape[2]) == 1:
        is_indexed = page.colormap is not None and values.dtype == np.uint8
        return values[..., 0], _palette(page) if is_indexed else []
    if bands > min(4, page.samplesperpixel) or values.dtype != np.uint8:
        raise ValueError(f"{path} has {bands} bands; export one band of class ids")
    alpha = np.full_like(values[..., 0], 255) if bands == 3 else values[..., -1]
    return np.dstack([values[..., [0, 0, 0] if bands == 2 else [0, 1, 2]], alpha]), []


def _edition(path: Path) -> tuple[Path, int, int, int]:
    status = path.stat()
    return path.absolute(), status.st_mtime_ns, status.st_ctime_ns, status.st_size


@lru_cache(16)
def _header(path: Path, *_: int) -> Header:
    with _opened(path) as file:
        first = file.series[0].keyframe
        size = first.imagelength, first.imagewidth
        # Thumbnails are left out.
        alike = {n: s for n, s in enumerate(file.series) if s.keyframe.shape == first.shape}
        axes = list(map(_page_axes, alike.values()))
        bands = first.samplesperpixel * axes[0].get("C", 1)
        count = sum(math.prod(own.values()) // own.get("C", 1) for own in axes)
        slices = [] if count > MAX_SLICES else [p for s in alike.items() for p in _slices(*s)]
        tags = filter(None, map(first.tags.get, _GEO_TAGS))
        geography = [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in tags]
    check_limits(path, math.prod(size), bands)
    if count > MAX_SLICES:
        raise ValueError(f"{path} is past the limit of {MAX_SLICES:,} slices; cut it")
    along = {axis: n for axis, n in axes[0].items() if axis != "C"}
    along = along if math.prod(along.values()) == count else {"I": count}
    return Header(size, slices, along, geography)


def _page_axes(series: Any) -> dict[str, int]:
    axes = {axis: n for axis, n in zip(series.axes, series.shape, strict=True) if axis not in "YXS"}
    pages = series.size // series.keyframe.size
    return axes if math.prod(axes.values()) == pages else {"I": pages}


def _slices(number: int, series: Any) -> list[_Slice]:
    if series.is_multifile:
        raise ValueError("its slices lie in several files; save them as one")
    axes = _page_axes(series)
    order = np.arange(math.prod(axes.values())).reshape(list(axes.values()))
    order = np.moveaxis(order, list(axes).index("C"), -1) if "C" in axes else order
    return [_Slice(number, pages) for pages in order.reshape(-1, axes.get("C", 1)).tolist()]


def _stored(path: Path, index: int | None) -> tuple[NDArray[Any], Any, int]:
    """A slice's upright (H, W, bands) values, the first page's header, and its orientation."""
    slices = header(path).slices
    if index is None and len(slices) > 1:
        raise ValueError(f"{path} is a stack of {len(slices)} slices, where one image is needed")
    number, pages = slices[index or 0]
    with _opened(path) as file:
        first, series = file.pages.first, file.series[number]
        if series.is_truncated:  # ImageJ gives a large stack only one header
            stored = file.filehandle.memmap_array(
                file.byteorder + series.dtype.char, series.shape, series.dataoffset
            )
            values = np.array(stored.reshape(-1, first.size)[pages], series.dtype)
        else:
            values = file.asarray(key=pages, series=series)
        turn, _ = valid_turn(first.tags.valueof(_ORIENTATION)), first.colormap  # read while open
    parts = list(values.reshape(-1, *first.shaped[2:]))
    return upright(np.concatenate(parts, 2) if parts[1:] else parts[0], turn), first, turn


def _as_shown(values: NDArray[np.uint8], page: Any) -> NDArray[np.uint8]:
    """Of 8 bits or fewer. Alpha is dropped."""
    if any(page.extrasamples):
        values = values[..., : -len(page.extrasamples)]
    if page.bitspersample < 8:
        values = values * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == _CMYK or (page.photometric == _YCBCR and page.compression not in _JPEG):
        mode = "CMYK" if page.photometric == _CMYK else "YCbCr"
        return np.array(Image.frombytes(mode, values.shape[1::-1], values.tobytes()).convert("RGB"))
    return 255 - values if page.photometric == _WHITE_IS_ZERO else values


def _palette(page: Any) -> Palette:
    table = page.colormap
    return [(r, g, b) for r, g, b in (table >> 8 * int(table.max() > 255)).T.tolist()]


@lru_cache(32)  # or each slice of a stack would cost a walk over all its pages
def _parsed(_thread: int, path: Path, *_: int) -> Any:
    import tifffile

    return tifffile.TiffFile(path)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with _parsed(threading.get_ident(), *_edition(path)) as file:
            file.filehandle.open()
            yield file
    except _UNREADABLE as error:
        message = f"{path} is truncated, or cannot be read ({error}); copy it again"
        raise ValueError(message) from error
