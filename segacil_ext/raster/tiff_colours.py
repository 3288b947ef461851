"""What a TIFF's stored values mean, at any depth: as a picture, or as a mask."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from segacil_ext.raster.picture import Picture, slice_name, validity
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.tiff import CMYK, JPEG, PALETTE, RGB, WHITE_IS_ZERO, YCBCR, Stored, stored

Palette = list[tuple[int, int, int]]


def read_picture(path: Path, index: int | None) -> Picture:
    return _picture(stored(path, index), slice_name(path, index), 0, as_stored=False)


def palette(page: Any) -> Palette:
    table = page.colormap
    return [(r, g, b) for r, g, b in (table >> 8 * int(table.max() > 255)).T.tolist()]


def _picture(own: Stored, name: str, bands: int, as_stored: bool) -> Picture:
    """For an `Intake` with those settings."""
    values, page, no_data = own.values, own.page, own.header.no_data
    if values.dtype.kind == "c":
        raise ValueError(f"{name} holds complex numbers; export their amplitude")
    kind, is_one_page = page.photometric, values.depth == page.samplesperpixel
    is_bytes = values.dtype.itemsize == 1 and values.dtype != np.int8
    values, alpha = _without_alpha(values, page, bands) if is_one_page else (values, None)
    valid = validity(values, no_data, own.valid, alpha)
    if as_stored:  # it took nothing from deeper values, and all further samples from bytes
        drops = is_bytes and is_one_page and any(page.extrasamples)
        values = (
            own.values.map(lambda all_: all_[..., : -len(page.extrasamples)])
            if drops
            else own.values
        )
    # A microscope's table of colours is only how its user last looked at the values.
    is_indexed = kind == PALETTE and (
        as_stored or not (page.parent.is_imagej or page.parent.is_ome)
    )
    if is_indexed and values.depth == 1 and values.dtype.itemsize == 1:
        colours = np.array(palette(page), np.uint8)
        values = values.map(lambda indices: colours[indices[..., 0].astype(np.uint8)])
    elif (
        is_one_page and (is_bytes or not as_stored) and (is_bytes or kind in (WHITE_IS_ZERO, CMYK))
    ):
        values, no_data = values.map(partial(_as_shown, page)), None
    elif is_bytes:
        values = values.map(lambda bits: bits.astype(np.uint8, copy=False))
    is_grey_or_rgb = values.depth == 1 or (
        kind in (RGB, PALETTE, CMYK, YCBCR) and (values.depth == 3 or as_stored)
    )
    reread = partial(_picture, own, name) if page.extrasamples or kind not in (1, RGB) else None
    return Picture(
        values, name, own.header.turn, is_one_page and is_grey_or_rgb, valid, no_data, reread
    )


def _without_alpha(values: Plane, page: Any, bands: int) -> tuple[Plane, Plane | None]:
    """GDAL calls any fourth band of bytes alpha, though it be infrared. True alpha is mostly
    clear or opaque. Where a model has so many `bands`, that settles it."""
    kinds = [0] * (values.depth - len(page.extrasamples)) + list(page.extrasamples)
    if not any(kinds) or (bands == values.depth and bands != 3):
        return values, None
    place = next(band for band, kind in enumerate(kinds) if kind)
    seen = values.glance()[..., place]
    seen = seen[seen > 0]
    is_true = not len(seen) or 2 * np.count_nonzero(seen == seen.max()) > len(seen)
    if not is_true and bands != (3 if values.depth == 2 else values.depth - 1):
        return values, None
    rest = values.map(partial(np.delete, obj=place, axis=2))
    return rest, values.map(lambda all_: all_[..., place] > 0) if is_true else None


def _as_shown(page: Any, values: Array) -> Array:
    kind, bits = page.photometric, page.bitspersample
    if bits <= 8 and values.dtype != np.int8:
        values = values.astype(np.uint8, copy=False)
        values, bits = values * np.uint8(255 // (2**bits - 1)) if bits < 8 else values, 8
        if kind == CMYK or (kind == YCBCR and page.compression not in JPEG):
            mode, inks = ("CMYK", 4) if kind == CMYK else ("YCbCr", 3)
            picture = Image.frombytes(mode, values.shape[1::-1], values[..., :inks].tobytes())
            return np.array(picture.convert("RGB"))
    white = {"u": 2**bits - 1, "f": 1}.get(values.dtype.kind, -1)
    if kind == CMYK:
        light = (white - values[..., :4]) / white
        return np.asarray(light[..., :3] * light[..., 3:] * white + 0.5 * (white > 1), values.dtype)
    return np.asarray(white - values) if kind == WHITE_IS_ZERO else values
