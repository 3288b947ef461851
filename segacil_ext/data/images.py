"""Finds and reads pictures, however they were saved."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image
from torch import Tensor

from segacil_ext.files.atomic import real_path
from segacil_ext.settings import MAX_PIXELS

SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"})

_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})

# What stands a picture upright, by its EXIF orientation from 2 on.
_TURNS = (
    *("FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM"),
    *("TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"),
)
_UNREADABLE = OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file below `folder`, in order, but for hidden ones and what file managers leave."""
    seen = set()

    def fail(error: OSError) -> None:
        raise error

    for root, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        if (real := real_path(root)) in seen:  # links can form a loop
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_is_visible, folders))
        yield from (Path(root, name) for name in sorted(filter(_is_visible, files)))


def find_images(source: Path) -> list[Path]:
    """The image itself, or all those below a folder."""
    if not real_path(source).exists():
        raise FileNotFoundError(f"there is no image or folder {source}")
    images = list(filter(is_picture, visible_files(source))) if source.is_dir() else [source]
    if not images:
        raise ValueError(f"there are no images in {source}")
    return images


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_image(path: Path) -> Tensor:
    return decoded(open_picture(path), path)


def decoded(picture: Image.Image, path: Path) -> Tensor:
    """`to_tensor`, for the picture of that file."""
    try:
        return to_tensor(picture)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def to_tensor(picture: Image.Image) -> Tensor:
    """Upright uint8 RGB, (3, H, W). Alpha is dropped."""
    picture = upright(picture)
    if picture.mode[0] in "IF":  # Pillow's conversion would clip these
        values, white = np.asarray(picture), 1 if picture.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values are not from 0 to {white}; save it with 8 or 16 bits")
        picture = Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    elif picture.mode == "P":
        picture = picture.convert("RGBA")
    return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1)


def upright(picture: Image.Image) -> Image.Image:
    turn = orientation(picture)
    return picture.transpose(Image.Transpose[_TURNS[turn - 2]]) if turn > 1 else picture


def orientation(picture: Image.Image) -> int:
    """From 1 to 8. Like a viewer, it passes over a tag that makes no sense."""
    try:
        tag = picture.getexif().get(ExifTags.Base.Orientation)
    except _UNREADABLE:
        return 1
    return tag if isinstance(tag, int) and 1 <= tag <= 8 else 1


def open_picture(path: Path, content: bytes | None = None) -> Image.Image:
    """The decoded file, or `content` under that file's name."""
    with _opened(path, content) as picture:
        picture.load()
        orientation(picture)  # a TIFF reads it from the open file
        return picture


def stored_size(path: Path) -> tuple[int, int]:
    """The height and width, from the header alone."""
    with _opened(path, None) as picture:
        return picture.height, picture.width


def check_size(path: Path, pixels: float) -> None:
    if pixels > MAX_PIXELS:
        raise ValueError(f"{path} is past the limit of {MAX_PIXELS:,} pixels; scale or cut it")


@contextmanager
def _opened(path: Path, content: bytes | None) -> Iterator[Image.Image]:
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
    check_size(path, pixels)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _LITTER
