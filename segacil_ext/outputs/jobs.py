"""The images of one `predict`, and the names that they ask for."""

import hashlib
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from segacil_ext.files.atomic import real_path
from segacil_ext.raster import tiff
from segacil_ext.raster.grid import Grid
from segacil_ext.raster.header import Header
from segacil_ext.raster.images import find_images, read_header


@dataclass(frozen=True, eq=False)
class Job:
    image: Path
    name: str  # in tables
    stem: str  # of its files
    keys: list[str]  # one is the same while it has its place, and one while it has its contents
    header: Header
    has_world_file: bool
    tiff_suffix: str

    @cached_property
    def slices(self) -> Sequence[int | None]:
        return self.header.slices


def named_images(sources: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """Each image, with its name below the folder that was given."""
    for source in sources:
        for image in find_images(source):
            yield image, image.relative_to(source) if source.is_dir() else Path(image.name)


def make_jobs(images: Iterable[tuple[Path, Path]], out: Path) -> list[Job]:
    found: dict[Path, tuple[Path, Path]] = {}
    for image, name in images:
        found.setdefault(real_path(image), (image, name))
    names = [name for _, name in found.values()]
    uses, root, jobs = Counter(names), real_path(out), []
    for (real, (image, name)), stem in zip(found.items(), _distinct_stems(names), strict=True):
        suffix = ".mask.tif" if real_path(out / f"{stem}.tif") == real else ".tif"
        told = (name if uses[name] == 1 else image).as_posix()
        jobs.append(Job(image, told, stem, _keys(real, root), *_described(image), suffix))
    return jobs


def folded(name: str) -> str:
    """What some file systems take for one name."""
    return unicodedata.normalize("NFC", name).casefold()


def numbered(name: str) -> Iterator[str]:
    """NAME, NAME-2, NAME-3 and so on, to find one that is free."""
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def free_name(wanted: str, taken: set[str]) -> str:
    """`taken` holds folded names, and gains this one."""
    name = next(name for name in numbered(wanted) if folded(name) not in taken)
    taken.add(folded(name))
    return name


def _keys(image: Path, out: Path) -> list[str]:
    """Hashed, since an output folder is handed on, and a path may name a patient."""
    facts = [Path(os.path.relpath(image, out) if image.drive == out.drive else image).as_posix()]
    with suppress(OSError):
        status = image.stat()
        facts.append(f"{image.name} {status.st_ino} {status.st_size} {status.st_mtime_ns}")
    return [hashlib.sha256(os.fsencode(fact)).hexdigest()[:16] for fact in facts]


def _described(image: Path) -> tuple[Header, bool]:
    with suppress(OSError, ValueError):  # its fault is told when it is read
        header = read_header(image)
        return header, header.grid.transform is not None and not tiff.is_tiff(image)
    return Header(Grid((0, 0))), False


def _distinct_stems(names: Sequence[Path]) -> list[str]:
    """A stem that two images share takes each one's suffix and, if need be, a number."""
    stems = [os.path.splitext(name.as_posix())[0] for name in names]  # noqa: PTH122
    uses = Counter(map(folded, stems))
    taken = set(uses)
    return [
        stem if uses[folded(stem)] == 1 else free_name(f"{stem}-{name.suffix[1:]}", taken)
        for name, stem in zip(names, stems, strict=True)
    ]
