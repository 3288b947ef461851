"""Finds and reads pictures, however they were saved."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from segacil_ext.files.atomic import real_path
from segacil_ext.settings import MAX_PIXELS

SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"})

_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})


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


def read_image(path: Path, content: bytes | None = None) -> Tensor:
    picture = open_picture(path, content)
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
    return ImageOps.exif_transpose(picture) if _orientation(picture) != 1 else picture


def is_turned(path: Path, content: bytes | None = None) -> bool:
    """Whether an EXIF tag swaps the picture's height and width."""
    return _orientation(open_picture(path, content)) in (5, 6, 7, 8)


def open_picture(path: Path, content: bytes | None = None) -> Image.Image:
    """The decoded file, or `content` under that file's name."""
    too_large = ValueError(f"{path} is past the limit of {MAX_PIXELS:,} pixels; scale or cut it")
    with io.BytesIO(content) if content else path.open("rb") as file:
        try:
            picture = Image.open(file)
            if picture.width * picture.height <= MAX_PIXELS:
                picture.load()
                picture.getexif()  # a TIFF reads it from the open file
                return picture
        except Image.DecompressionBombError:
            pass
        except (OSError, SyntaxError, ValueError) as error:
            raise ValueError(
                f"{path} is truncated, or is not an image; copy it again, or remove it"
            ) from error
    raise too_large


def _orientation(picture: Image.Image) -> object:
    return picture.getexif().get(ExifTags.Base.Orientation, 1)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _LITTER
