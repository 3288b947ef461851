"""One mask file, as codes and what each looks like. `masks.py` decides what they mean."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segacil_ext.errors import about
from segacil_ext.files.atomic import stamp_of
from segacil_ext.labels.classes import VOID, Colour
from segacil_ext.raster import maps, tiff, tiff_colours
from segacil_ext.raster.grid import Grid
from segacil_ext.raster.images import declared_validity, open_picture, orientation
from segacil_ext.raster.packed import Packed, kept
from segacil_ext.raster.picture import upright, validity
from segacil_ext.raster.plane import Array, Plane

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
NO_DATA = -1  # as a code
_INVERTED = [(level,) * 3 for level in range(255, -1, -1)]  # how ImageJ shows a binary mask

# A mask has at most 256 meanings; far more values than that can only be blends.
_MOST_VALUES = 1024
_TOP, _LARGE, _PACKED_WHITE = 65535, 2**30, 0xFFFFFF


class MaskFile(NamedTuple):
    path: Path
    slice: int | None = None
    grids: tuple[Grid, Grid] | None = None  # its own and its image's, where two maps differ
    heeds_no_data: bool = True  # or else the value that it declares is one like any other


@dataclass(frozen=True)
class MaskValues:
    file: MaskFile
    # A code is a "grey" level, a "palette" index, a "bit", a packed "colour", or the number of the
    # last of its "channels" that is set.
    kind: str
    colours: dict[int, Colour | None]  # of each code in use; None for a grey level above 255
    zeros: float  # the share of the pixels whose code is 0
    channels: int
    codes: Packed
    stamp: object  # of its file, from before that was read

    @property
    def path(self) -> Path:
        return self.file.path


class _Stored(NamedTuple):
    values: Plane  # (H, W), (H, W, 4) RGBA, or (H, W, channels)
    palette: list[Colour]
    valid: Plane | None
    channels: int = 0


def read_levels(file: MaskFile, least: int | None = None) -> Plane:
    """How strongly each pixel is marked: its stored value, its opacity, or its brightness. One that
    is below `least` is 0, and one with no data is NO_DATA."""
    values, _, valid, channels = _stored(file)
    if values.depth:
        opacities = values.glance()[..., -1]
        is_alpha = not channels and opacities.min() != opacities.max()
        values = values.map(
            lambda own: own[..., 3] if is_alpha else own[..., : channels or 3].max(2)
        )

    def levels(own: Array) -> Array:
        return np.where(own < 0, np.int32(NO_DATA), own.astype(np.int32) * (own >= (least or 0)))

    values = _narrowed(values) if values.dtype.itemsize > 2 else values
    return _on_its_image(file, values.map(levels), valid)


def _narrowed(values: Plane) -> Plane:
    """To fit int32. Huge numbers stay apart and in order, and the largest of 32 bits is of 16."""
    huge = np.unique(np.concatenate([np.unique(band[band > _LARGE]) for band in values]))

    def narrow(own: Array) -> Array:
        known = np.nan_to_num(own).clip(-(own.dtype.kind != "u"), _LARGE)
        if len(huge):
            known = known.astype(np.int32) + np.searchsorted(huge, own, "right") * (own > _LARGE)
            known[own == 2**32 - 1] = _TOP
        return np.asarray(known)

    return values.map(narrow)


def read_numbers(file: MaskFile) -> Plane:
    """Of a mask that gives each object a number or a colour. 255 is void, unless 254 is used."""
    values, _, valid, channels = _stored(file)
    if values.depth and not channels:
        colours = values.map(partial(_packed_colours, file.path))
        return _on_its_image(file, _on_black(file.path, colours), valid)
    levels = kept(read_levels(file))
    held = {n for n in (VOID - 1, VOID, _TOP - 1, _TOP) for band in levels if (band == n).any()}
    void = [n for n in (VOID, _TOP) if n in held and n - 1 not in held]
    is_all = void and not any(((band > 0) & ~np.isin(band, void)).any() for band in levels)
    return (
        levels.map(lambda own: np.where(np.isin(own, void), NO_DATA, own))
        if void and not is_all
        else levels
    )


def _on_black(path: Path, colours: Plane) -> Plane:
    """Objects that have a colour each may lie on white. On any other colour, that could be one."""
    codes, counts = np.unique(colours.glance(), return_counts=True)
    commonest = int(codes[counts.argmax()])
    if commonest == _PACKED_WHITE and counts.max() > 2 * counts[codes == 0].sum():
        return colours.map(lambda own: own ^ _PACKED_WHITE)
    if codes[0] and counts.max() > 2 * np.sort(counts)[:-1].max(initial=0):
        raise ValueError(
            f"{path} has no black, and #{commonest:06x} may be its background or an object; save "
            "a number for each object, and 0 for the background"
        )
    return colours


def smoothed(fault: str, remedy: str = "") -> ValueError:
    """Too many values are blends, or the numbers of single objects."""
    message = (
        f"{fault}: it looks anti-aliased, or numbers each object. With one class, learn them as "
        "objects, or set a threshold: 128 for soft edges, or 1 to join numbered objects. Otherwise "
        f"export class ids, with no smoothing{remedy}"
    )
    return about(ValueError(message), "objects", "threshold")


def read_values(file: MaskFile) -> MaskValues:
    stamp, (values, palette, valid, channels) = stamp_of(file.path), _stored(file)
    if channels:
        codes, kind = values.map(partial(_last_channel, file.path)), "channels"
    elif values.depth:
        codes, kind = values.map(partial(_packed_colours, file.path)), "colour"
    elif values.dtype == bool:
        codes, kind, palette = values.map(lambda bits: bits.astype(np.uint8)), "bit", [BLACK, WHITE]
    elif palette and palette != _INVERTED:
        codes, kind = values, "palette"
    else:
        known = values.map(lambda own, has: np.where(has, own, 0), valid) if valid else values
        codes, kind, palette = known.map(partial(_grey_levels, file.path)), "grey", []
    packed, used, zeros = Packed.of(_on_its_image(file, codes, valid)), set[int](), 0
    for band in packed.plane():
        used.update(_distinct(band))
        zeros += band.size - int(np.count_nonzero(band))
        if len(used) > _MOST_VALUES:
            raise smoothed(f"{file.path} has more than {_MOST_VALUES} different values")
    if file.grids and used == {NO_DATA} and not valid:
        raise ValueError(f"{file.path} is on another grid, which does not meet its image's")
    used -= {NO_DATA}
    if kind == "grey" and max(used, default=0) > VOID:
        levels = np.append(np.arange(_TOP + 1, dtype=np.int32), NO_DATA)
        if not any(code % 257 for code in used):  # 8 bits, stretched to 16 by an editor
            levels[:-1] //= 257
        levels[_TOP] = VOID
        packed, used = Packed.of(packed.plane().map(levels.take)), set(levels[list(used)].tolist())

    def colour(code: int) -> Colour | None:
        if kind == "colour":
            return code >> 16, code >> 8 & 255, code & 255
        if palette:
            return palette[code] if code < len(palette) else BLACK
        return (code, code, code) if code <= 255 else None

    colours, (height, width) = {code: colour(code) for code in sorted(used)}, packed.size
    return MaskValues(file, kind, colours, zeros / (height * width), channels, packed, stamp)


def _distinct(codes: Array) -> list[int]:
    flat = codes.ravel()
    starts = np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]).astype(
        int
    )  # of runs, which are few
    seen = np.zeros(int(starts.max()) - NO_DATA + 1, bool)
    seen[starts - NO_DATA] = True
    return list((np.flatnonzero(seen) + NO_DATA).tolist())


def _on_its_image(file: MaskFile, codes: Plane, valid: Plane | None) -> Plane:
    if valid:
        codes = codes.map(lambda own, has: np.where(has, own, np.int32(NO_DATA)), valid)
    return maps.aligned(codes, *file.grids, NO_DATA) if file.grids else codes


def _stored(file: MaskFile) -> _Stored:
    path = file.path
    if tiff.is_tiff(path):
        return _of_tiff(file)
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
    valid = (
        declared_validity(path, Plane.of(np.atleast_3d(values)[..., :3]))
        if file.heeds_no_data
        else None
    )
    return _Stored(Plane.of(values != 0 if picture.mode == "1" else values), palette, valid)


def _of_tiff(file: MaskFile) -> _Stored:
    """Its stored values count, though a viewer may invert them."""
    values, page, header, masked = tiff.stored(file.path, file.slice)
    if page.compression in tiff.JPEG:
        raise ValueError(
            f"{file.path} is a JPEG within, whose compression changes labels; export a PNG"
        )
    valid, bands = (
        validity(values, header.no_data if file.heeds_no_data else None, masked),
        values.depth,
    )
    if bands == 1:
        is_indexed = page.photometric == tiff.PALETTE and values.dtype == np.uint8
        return _Stored(
            values.map(lambda own: own[..., 0]),
            tiff_colours.palette(page) if is_indexed else [],
            valid,
        )
    is_shown = page.photometric == tiff.RGB or (bands == 2 and any(page.extrasamples))
    if not is_shown or bands > min(4, page.samplesperpixel) or values.dtype != np.uint8:
        return _Stored(values, [], valid, bands)
    return _Stored(values.map(_as_rgba), [], valid)


def _as_rgba(values: Array) -> Array:
    alpha = np.full_like(values[..., 0], 255) if values.shape[2] == 3 else values[..., -1]
    return np.dstack([values[..., [0, 0, 0] if values.shape[2] == 2 else [0, 1, 2]], alpha])


def _last_channel(path: Path, values: Array) -> Array:
    codes = np.zeros(values.shape[:2], np.uint8)
    for number, channel in enumerate(np.moveaxis(values, 2, 0), 1):
        if ((is_set := channel > 0) & (channel != channel.max())).any():
            raise ValueError(
                f"{path} has {values.shape[2]} bands, which are not just on and off for each "
                "class; export one band of class ids"
            )
        codes[is_set] = number
    return codes


def _grey_levels(path: Path, values: Array) -> Array:
    """The largest value of 16 or 32 bits stands for 255."""
    if values.dtype in (np.uint8, np.uint16):
        return values
    values = np.where(values == 2**32 - 1, np.int32(_TOP), values)
    if values.max() > _TOP:
        message = f"{path} has values above {_TOP}; use class ids, and 255 for void"
        raise about(ValueError(message), "objects", "threshold")
    values = np.where(values < 0, np.int32(NO_DATA), values)
    if ((levels := values.astype(np.int32)) != values).any():
        raise ValueError(f"{path} has fractions, so it looks anti-aliased; export class ids")
    return levels


def _packed_colours(path: Path, pixels: Array) -> Array:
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
            codes[alpha > 0] = _PACKED_WHITE
    return codes
