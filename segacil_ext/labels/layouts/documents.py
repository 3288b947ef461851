"""What the JSON layouts share."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segacil_ext.raster.images import visible_files


def json_files(path: Path) -> list[Path]:
    return [
        p for p in (visible_files(path) if path.is_dir() else [path]) if p.suffix.lower() == ".json"
    ]


def mentions(path: Path, key: str) -> bool:
    """Whether the file holds this key, without the cost of parsing it."""
    content = path.read_bytes()
    return any(f'"{key}"'.encode(codec) in content for codec in ("utf-8", "utf-16-le"))


@contextmanager
def understanding(what: object) -> Iterator[None]:
    """Turns a document's wrong structure into an error that names it."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{what} lacks {error}; export it again") from error
    except (TypeError, AttributeError, IndexError, OverflowError, ValueError) as error:
        raise ValueError(f"{what} cannot be read: {error}") from error


def stated_size(stated: Iterable[Any], height: int, width: int) -> tuple[int, int]:
    """The height and width that a document gives, even as text, or else the image's own."""
    sizes = []
    for given, own in zip(stated, (height, width), strict=True):
        if not re.fullmatch(r"\d+(\.0*)?", str(given or own)):
            raise ValueError(f"an image's size is given as {given!r}; correct it")
        sizes.append(int(float(given or own)))
    return sizes[0], sizes[1]


def points(values: Any, height: int, width: int) -> NDArray[np.float64]:
    """(N, 2) coordinates. They may leave the image, but not by so far that drawing never ends."""
    xy = np.asarray(values, np.float64).reshape(-1, 2)
    if not (np.abs(xy) <= 10 * max(height, width)).all():
        raise ValueError("a shape lies far outside the image; correct its points")
    return xy
