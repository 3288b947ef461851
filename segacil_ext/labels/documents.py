"""What the layouts of JSON and other documents share."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segacil_ext.labels.dataset import Draw, Drawn
from segacil_ext.raster.images import visible_files
from segacil_ext.raster.plane import Plane


def json_files(path: Path, key: str = "", unless: tuple[str, ...] = ()) -> Iterator[Path]:
    """With `key`, only those that hold it. A name that starts with one of `unless` is left out."""
    for file in visible_files(path) if path.is_dir() else [path]:
        is_wanted = file.suffix.lower() == ".json" and not file.name.startswith(unless)
        if is_wanted and (not key or mentions(file, key)):
            yield file


@contextmanager
def understanding(what: object) -> Iterator[None]:
    """Turns a document's wrong structure into an error that names it."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{what} lacks {error}; export it again") from error
    except (
        TypeError,
        AttributeError,
        IndexError,
        OverflowError,
        ValueError,
        RuntimeError,
    ) as error:
        raise ValueError(f"{what} cannot be read: {error}") from error


def if_it_fits(
    draw: Draw,
    stated: Sequence[Any],
    what: object,
    height: int,
    width: int,
    *,
    may_be_turned: bool = False,
) -> Drawn:
    """What `draw` gives, if the height and width that a document has `stated` are the image's."""
    with understanding(what):
        size = tuple(map(_side, stated, (height, width)))
        if size != (height, width) and not (may_be_turned and size == (width, height)):
            return Drawn(Plane.of(np.broadcast_to(np.uint8(0), size)))  # for the sample to report
        return draw(height, width)


def points(values: Any, height: int, width: int) -> NDArray[np.float64]:
    """(N, 2) coordinates. They may leave the image, but not by so far that drawing never ends."""
    xy = np.asarray(values, np.float64).reshape(-1, 2)
    if not (np.abs(xy) <= 10 * max(height, width)).all():
        raise ValueError("a shape lies far outside the image; correct its points")
    return xy


def mentions(path: Path, key: str) -> bool:
    """Whether the file holds this key, without the cost of parsing it."""
    content = path.read_bytes()
    return any(f'"{key}"'.encode(codec) in content for codec in ("utf-8", "utf-16-le"))


def _side(given: Any, own: int) -> int:
    """As a document gives it, even as text, or else the image's own."""
    if not re.fullmatch(r"\d+(\.0*)?", str(given or own)):
        raise ValueError(f"an image's size is given as {given!r}; correct it")
    return int(float(given or own))
