"""The table of how much of each image each class covers."""

import csv
import hashlib
import io
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from segacil_ext.files.atomic import write_file
from segacil_ext.files.spreadsheets import as_text
from segacil_ext.progress import Progress
from segacil_ext.workflows.model_file import holding

_COLUMNS = ("image", "class", "pixels", "fraction")

Row = dict[str, str]


def write_areas(
    folder: Path,
    pixels: Mapping[str, Sequence[int]],
    names: Sequence[str],
    pixel_size: float | None,
    progress: Progress,
) -> Path:
    """Takes each image's pixels by class. An earlier table's rows of other images stay."""
    rows = list(_rows(pixels, names, pixel_size))
    with holding(folder / "areas-table", progress):
        path = _own_table(folder)
        done = {row["image"] for row in rows}
        rows[:0] = (row for row in _read(path) if row["image"] not in done)
        text = io.StringIO(newline="")
        writer = csv.DictWriter(
            text, [*_COLUMNS, *["area"] * any(r.get("area") for r in rows)], extrasaction="ignore"
        )
        writer.writeheader()
        writer.writerows(rows)
        write_file(path, table := text.getvalue().encode())
        write_file(_seal(path), _hash(table))
    return path


def _rows(
    pixels: Mapping[str, Sequence[int]], names: Sequence[str], pixel_size: float | None
) -> Iterator[Row]:
    for image, counts in pixels.items():
        total = sum(counts)
        for name, own in zip(names, counts, strict=True):
            values = as_text(image), as_text(name), str(own), f"{own / total:.10g}"
            area = {"area": f"{own * pixel_size**2:.12g}"} if pixel_size else {}
            yield dict(zip(_COLUMNS, values, strict=True)) | area


def _own_table(folder: Path) -> Path:
    """areas.csv, unless that is someone else's or has been changed: then areas-2.csv, and so on."""
    later = (folder / f"areas-{number}.csv" for number in count(2))
    path = first = folder / "areas.csv"
    while not _is_ours(path):
        path = next(later)
    if path != first:
        warnings.warn(
            f"{first} is not as predict left it, so it stays, and the areas are in {path.name}",
            stacklevel=1,
        )
    return path


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return not os.path.lexists(path)
    return _seal(path).is_file() and _seal(path).read_bytes() == _hash(path.read_bytes())


def _read(path: Path) -> list[Row]:
    if not path.exists():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _seal(path: Path) -> Path:
    """A CSV file has no room for its own hash."""
    return path.with_name(f".{path.name}.sha256")


def _hash(table: bytes) -> bytes:
    return hashlib.sha256(table).hexdigest().encode()
