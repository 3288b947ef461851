"""Finds and reads pictures, however they were saved."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin

from segacil_ext.errors import warn
from segacil_ext.files.atomic import real_path
from segacil_ext.files.mark import is_marked
from segacil_ext.raster import maps, tiff, tiff_colours
from segacil_ext.raster.formats import is_picture, left_out, unreadable
from segacil_ext.raster.grid import Grid
from segacil_ext.raster.header import Header
from segacil_ext.raster.picture import Picture, check_limits, upright, valid_turn, validity
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.settings import MAX_PIXELS

PAINT_MARK = ".paint.json"

_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})

_UNREADABLE = OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError, struct.error

# An editor's history can fill megabytes. Pillow's limit on all of a file's text stays.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file below `folder`, in order, but for hidden ones, what file managers leave, and the
    folders in which `paint` keeps its strokes."""
    seen: set[Path] = set()

    def fail(error: OSError) -> None:
        raise error

    for root, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        if (real := real_path(root)) in seen or (seen and PAINT_MARK in files):  # links can loop
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_is_visible, folders))
        yield from (Path(root, name) for name in sorted(filter(_is_visible, files)))


def find_images(source: Path) -> list[Path]:
    """The image itself, or all those below a folder."""
    if not real_path(source).exists():
        raise FileNotFoundError(f"there is no image or folder {source}")
    if not source.is_dir():
        return [source]
    files = list(visible_files(source))
    images, omitted = list(filter(is_image, files)), left_out(files)
    if not images:
        raise ValueError("; ".join([f"there are no images in {source}", *omitted]))
    for line in omitted:
        warn(line)
    return images


def is_image(path: Path) -> bool:
    """A picture that no command has drawn. One that has may still serve as a mask."""
    return is_picture(path) and not is_marked(path)


def slices_of(path: Path) -> list[int | None]:
    return tiff.header(path).slices if tiff.is_tiff(path) else [None]


def read_header(path: Path) -> Header:
    if tiff.is_tiff(path):
        return tiff.header(path)
    with _opened(path, None) as picture:
        # To find a PNG's tag, Pillow would decode it. Nearly all have it before their pixels.
        turn = orientation(picture) if picture.format != "PNG" or "exif" in picture.info else 1
        size = picture.size if turn > 4 else picture.size[::-1]
    if turn == 1 and maps.has_sidecar(path) and (found := maps.describe(path, is_tiff=False)):
        return Header(found.grid, no_data=found.no_data, has_mask=found.has_mask)
    return Header(Grid(size), turn)


def declared_validity(path: Path, values: Plane) -> Plane | None:
    """Of a picture that is no TIFF, by the files that a GIS has put beside it."""
    if not maps.has_sidecar(path):
        return None
    own = read_header(path)
    masked = maps.validity(path, values.size, (8, 8), is_tiff=False) if own.has_mask else None
    return validity(values, own.no_data, masked)


def read_picture(path: Path, index: int | None = None, content: bytes | None = None) -> Picture:
    """Of the file, or of `content` under that file's name."""
    if not content and tiff.is_tiff(path):
        return tiff_colours.read_picture(path, index)
    with _opened(path, content) as opened:
        stored_as = str(opened.tile[0][3]) if opened.format == "PNG" else ""
        opened.load()
        picture = from_pillow(opened, str(path))
        if stored_as.startswith(("RGB;16", "RGBA;16")):  # Pillow keeps only a colour's high byte
            from imagecodecs import png_decode

            values = png_decode(content or path.read_bytes())[..., :3]
            picture = replace(picture, values=Plane.of(upright(values, picture.turn)))
    if not content and (declared := declared_validity(path, picture.values)):
        return replace(picture, valid=validity(picture.values, None, picture.valid, declared))
    return picture


def from_pillow(image: Image.Image, name: str) -> Picture:
    turn, alpha = orientation(image), None
    if image.mode[0] not in "IF":
        if image.has_transparency_data:
            alpha = np.asarray((image := image.convert("RGBA")).getchannel("A"))
        image = image if image.mode == "RGB" else image.convert("RGB")
    picture = with_alpha(
        upright(np.atleast_3d(np.array(image)), turn),
        alpha if alpha is None else upright(alpha, turn),
        name,
    )
    return replace(picture, turn=turn)


def with_alpha(values: Array, alpha: Array | None, name: str) -> Picture:
    """What is clear has no data. Some programs leave all of a picture's alpha at 0."""
    plane = Plane.of(values)
    is_used = alpha is not None and (alpha.any() or values.min() == values.max())
    return Picture(
        plane,
        name,
        valid=validity(plane, None, Plane.of(alpha > 0) if alpha is not None and is_used else None),
    )


def orientation(picture: Image.Image) -> int:
    try:
        return valid_turn(picture.getexif().get(ExifTags.Base.Orientation))
    except _UNREADABLE:
        return 1


def open_picture(path: Path, content: bytes | None = None) -> Image.Image:
    """The decoded file, or `content` under that file's name."""
    with _opened(path, content) as picture:
        picture.load()
        return picture


@contextmanager
def _opened(path: Path, content: bytes | None) -> Iterator[ImageFile.ImageFile]:
    with io.BytesIO(content) if content else path.open("rb") as file:
        try:
            picture = Image.open(file)
            if (pixels := float(picture.width * picture.height)) <= MAX_PIXELS:
                yield picture
        except Image.DecompressionBombError:
            pixels = float("inf")
        except _UNREADABLE as error:
            if "MAX_TEXT" in str(error):
                raise ValueError(f"{path} holds too much text; save it without metadata") from error
            raise unreadable(path) from error
    check_limits(path, pixels)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _LITTER
