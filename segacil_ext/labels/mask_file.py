"""One mask file, as codes and what each looks like. `masks.py` decides what they mean."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segacil_ext.errors import about
from segacil_ext.labels.classes import VOID, Colour
from segacil_ext.labels.packed import Packed, stamp_of
from segacil_ext.raster import tiff
from segacil_ext.raster.images import open_picture, orientation
from segacil_ext.raster.picture import upright

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
_INVERTED = [(level,) * 3 for level in range(255, -1, -1)]  # how ImageJ shows a binary mask

# A mask has at most 256 meanings; far more values than that can only be blends.
_MOST_VALUES = 1024

Codes = NDArray[np.integer]


@dataclass(frozen=True)
class MaskValues:
    path: Path
    kind: str  # a code is a "grey" level, a "palette" index, a "bit", or a packed "colour"
    colours: dict[int, Colour | None]  # of each code in use; None for a grey level above 255
    zeros: float  # the share of the pixels whose code is 0
    codes: Packed


def read_codes(path: Path, index: int | None = None) -> tuple[Codes, str, list[Colour]]:
    """The pixels' codes, their kind, and the palette if there is one."""
    values, palette = _stored(path, index)
    if values.ndim == 3:
        return _packed_colours(values, path), "colour", []
    if values.dtype == bool:
        return values.astype(np.uint8), "bit", [BLACK, WHITE]
    if palette and palette != _INVERTED:
        return values, "palette", palette
    return _grey_levels(values, path), "grey", []


def read_levels(path: Path, index: int | None = None) -> NDArray[Any]:
    """How strongly each pixel is marked: its stored value, its opacity, or its brightness."""
    values, _ = _stored(path, index)
    if values.ndim == 2:
        return values
    alpha = values[..., 3]
    levels: NDArray[Any] = values[..., :3].max(2) if alpha.min() == alpha.max() else alpha
    return levels


def smoothed(fault: str, remedy: str = "") -> ValueError:
    """Too many values are blends, or the numbers of single objects."""
    message = (
        f"{fault}: it looks anti-aliased, or numbers each object. With one class, set a threshold: "
        "128 for soft edges, or 1 for numbered objects. Otherwise export class ids, with no "
        f"smoothing{remedy}"
    )
    return about(ValueError(message), "threshold")


def read_values(path: Path, index: int | None = None) -> MaskValues:
    stamp, (codes, kind, palette) = stamp_of(path), read_codes(path, index)
    flat = codes.ravel()
    starts = np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])  # of runs, which are few
    seen = np.zeros(int(starts.max()) + 1, bool)
    seen[starts] = True
    if len(used := np.flatnonzero(seen)) > _MOST_VALUES:
        raise smoothed(f"{path} has {len(used)} different values")

    def colour(code: int) -> Colour | None:
        if kind == "colour":
            return code >> 16, code >> 8 & 255, code & 255
        if palette:
            return palette[code] if code < len(palette) else BLACK
        return (code, code, code) if code <= 255 else None

    zeros = 1 - np.count_nonzero(codes) / codes.size
    colours = {code: colour(code) for code in used.tolist()}
    return MaskValues(path, kind, colours, float(zeros), Packed(codes, stamp))


def _stored(path: Path, index: int | None) -> tuple[NDArray[Any], list[Colour]]:
    """(H, W) values with any palette, or (H, W, 4) RGBA."""
    if tiff.is_tiff(path):
        return tiff.read_mask(path, index)
    picture = open_picture(path)
    if picture.format in ("JPEG", "MPO"):
        raise ValueError(f"{path} is a JPEG, whose compression changes labels; export masks as PNG")
    turn, palette = orientation(picture), []
    if picture.mode == "P":
        picture.apply_transparency()
        entries = np.reshape(picture.getpalette("RGBA") or [], (-1, 4)).tolist()
        palette = [(r, g, b) if alpha else BLACK for r, g, b, alpha in entries]
    elif picture.mode[0] not in "IF1" and picture.mode != "L":
        picture = picture.convert("RGBA")
    values = upright(np.asarray(picture), turn)
    return values != 0 if picture.mode == "1" else values, palette


def _grey_levels(values: NDArray[Any], path: Path) -> Codes:
    """-1 is void, as is the largest value of 16 or 32 bits."""
    if values.dtype == np.uint8:
        return values
    void = (values == -1) | (values == 65535) | (values == 2**32 - 1)
    values = np.where(void, 0, values)
    if not 0 <= values.min() <= values.max() <= 65535:
        message = f"{path} has values outside 0 to 65535; use class ids, and 255 for void"
        raise about(ValueError(message), "threshold")
    levels: Codes = values.astype(np.uint16)
    if (levels != values).any():
        raise ValueError(f"{path} has fractions, so it looks anti-aliased; export class ids")
    if not (levels % 257).any():  # 8 bits, stretched to 16 by an editor
        levels //= 257
    levels[void] = VOID
    return levels


def _packed_colours(pixels: NDArray[Any], path: Path) -> Codes:
    codes, alpha = np.zeros(pixels.shape[:2], np.int32), pixels[..., 3]
    for channel in range(3):
        codes <<= 8
        codes |= pixels[..., channel]
    opacities = np.zeros(256, bool)
    opacities[alpha] = True
    levels = np.count_nonzero(opacities[1:])
    if levels > 2:  # an overlay may have one opacity for objects and one for the rest
        raise smoothed(f"{path} has {levels} degrees of opacity")
    if levels and opacities[0]:
        # What is transparent is background. If all that shows is black, the alpha is the mask.
        codes[alpha == 0] = 0
        if not codes.any():
            codes[alpha > 0] = 0xFFFFFF
    return codes
