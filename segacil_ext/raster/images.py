"""Finds and reads pictures, however they were saved."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile

from segacil_ext.files.atomic import real_path
from segacil_ext.files.mark import is_marked
from segacil_ext.raster import tiff
from segacil_ext.raster.picture import Picture, check_limits, upright, valid_turn
from segacil_ext.settings import MAX_PIXELS

SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"})

PAINT_MARK = ".paint.json"

_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})

_UNREADABLE = OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error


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
    images = list(filter(is_image, visible_files(source))) if source.is_dir() else [source]
    if not images:
        raise ValueError(f"there are no images in {source}")
    return images


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def is_image(path: Path) -> bool:
    """A picture that no command has drawn. One that has may still serve as a mask."""
    return is_picture(path) and not is_marked(path)


def slices_of(path: Path) -> list[int | None]:
    """What `read_picture` can be asked for: None, or the index of each slice of a stack."""
    count = len(tiff.header(path).slices) if tiff.is_tiff(path) else 1
    return list(range(count)) if count > 1 else [None]


def read_picture(path: Path, index: int | None = None, content: bytes | None = None) -> Picture:
    """Of the file, or of `content` under that file's name."""
    if not content and tiff.is_tiff(path):
        return tiff.read_picture(path, index)
    with _opened(path, content) as opened:
        stored_as = str(opened.tile[0][3]) if opened.format == "PNG" else ""
        opened.load()
        picture = from_pillow(opened, str(path))
        if stored_as.startswith(
            ("RGB;16", "RGBA;16")
        ):  # Pillow keeps only the high byte of a colour
            from imagecodecs import png_decode

            values = png_decode(content or path.read_bytes())[..., :3]
            picture = replace(picture, values=upright(values, picture.turn))
    return picture


def from_pillow(image: Image.Image, name: str) -> Picture:
    """Alpha is dropped."""
    turn = orientation(image)
    if image.mode[0] not in "IF" and image.mode != "RGB":
        image = (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")
    return Picture(upright(np.atleast_3d(np.array(image)), turn), name, turn)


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


def stored_size(path: Path) -> tuple[int, int]:
    """The height and width, from the header alone."""
    if tiff.is_tiff(path):
        return tiff.header(path).size
    with _opened(path, None) as picture:
        return picture.height, picture.width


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
            raise ValueError(
                f"{path} is truncated, or in a format that cannot be read; copy it again, or save "
                "it as a PNG"
            ) from error
    check_limits(path, pixels)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _LITTER
