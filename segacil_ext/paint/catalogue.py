"""Finds a folder's images, and the masks that the user has brought."""

import filecmp
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segacil_ext.files.atomic import write_file
from segacil_ext.files.mark import is_marked
from segacil_ext.labels.dataset import Dataset, NoSuchSplitError, Sample
from segacil_ext.labels.findings import Findings, UnlabelledError
from segacil_ext.labels.layouts import has_layout, open_dataset
from segacil_ext.outputs.jobs import folded, free_name
from segacil_ext.paint.project import Project
from segacil_ext.raster.formats import is_picture
from segacil_ext.raster.images import read_picture, slices_of, visible_files
from segacil_ext.raster.picture import Picture, slice_name
from segacil_ext.settings import MaskSettings

# In a labelled folder these are no images, whichever split they belong to.
_OF_MASKS = re.compile(
    r"(^|/)(masks|labels|annotations|segmentation(class|object)\w*|gt(fine|coarse))/|_mask\.\w+$",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Item:
    """An image, or a slice of a stack."""

    id: int
    name: str  # below the user's folder
    original: Path
    index: int | None
    copy: Path  # in the project, once it has labels. Strokes stay on the pixels that they were for
    mask: Path
    brought: Sample | None

    def read(self) -> Picture:
        return read_picture(self.copy) if self.copy.exists() else self._read_original()

    def keep(self) -> None:
        if self.copy.exists():
            return
        changed = self._changed_at()
        if self.index is None:
            write_file(self.copy, self._embedded() or self.original.read_bytes())
        else:
            write_file(self.copy, _as_tiff(self._read_original()))
        self._date_copy(changed)

    def is_outdated(self) -> bool:
        """Whether the user's file has come to hold other pixels than its copy."""
        if self.original == self.copy or not self.copy.exists():
            return False
        if (changed := self._changed_at()) == self.copy.stat().st_mtime_ns:
            return False
        is_file = self.index is None and not self._embedded()
        if (is_file and filecmp.cmp(self.original, self.copy, shallow=False)) or np.array_equal(
            self._read_original().values.whole(), self.read().values.whole(), equal_nan=True
        ):
            self._date_copy(changed)
            return False
        return True

    def _read_original(self) -> Picture:
        return read_picture(self.original, self.index, self._embedded())

    def _embedded(self) -> bytes | None:
        return self.brought.embedded() if self.brought and self.brought.embedded else None

    def _changed_at(self) -> int:
        """Unlike a file's modification time, this moves whenever it is replaced."""
        holder = self.brought.annotation if self.brought and self.brought.embedded else None
        return (holder or self.original).stat().st_ctime_ns

    def _date_copy(self, changed: int) -> None:
        """So that the two need not be compared again until the user's file changes."""
        with suppress(OSError):
            os.utime(self.copy, ns=(changed, changed))


def brought_labels(folder: Path, masks: MaskSettings, findings: Findings) -> Dataset | None:
    """What `learn` would read there. Images without labels are no fault."""
    if not has_layout(folder):
        return None
    try:
        dataset = open_dataset(folder, "train", findings, masks)
    except (UnlabelledError, NoSuchSplitError):
        return None
    except FileNotFoundError:  # of the class list, which no mask may need yet
        if any(_OF_MASKS.search(name.as_posix()) for name in _pictures(folder)):
            raise
        return None
    findings.problems = [p for p in findings.problems if not getattr(p, "is_unlabelled", False)]
    findings.raise_first_problem(folder)
    return dataset


def find_items(folder: Path, project: Project, brought: Dataset | None) -> list[Item]:
    """An image that has strokes stays, even if the user's own file has gone."""
    samples = {(s.image, s.index): s for s in (brought.samples if brought else ())}
    sources = dict.fromkeys([*_images(folder, {s.annotation for s in samples.values()}), *samples])
    named = {slice_name(_below(folder, path), index): (path, index) for path, index in sources}
    taken = set(map(folded, project.stems.values()))
    for name, (path, index) in named.items():
        if name not in project.stems:
            wanted = path.stem if index is None else f"{path.stem}-{index + 1:04}"
            project.stems[name] = free_name(wanted, taken)
    copies = {folded(path.stem): path for path in visible_files(project.images)}
    items = []
    for number, (name, stem) in enumerate(project.stems.items()):
        copy = copies.get(folded(stem))
        if source := named.get(name) or (copy and (copy, None)):
            path, index = source
            copy = copy or project.images / (stem + (path.suffix if index is None else ".tif"))
            mask = project.masks / f"{stem}.png"
            items.append(Item(number, name, path, index, copy, mask, samples.get(source)))
    return sorted(items, key=lambda item: _naturally(item.name))


def _pictures(folder: Path) -> Iterator[Path]:
    return (path.relative_to(folder) for path in visible_files(folder) if is_picture(path))


def _images(folder: Path, masks: set[Path]) -> Iterable[tuple[Path, int | None]]:
    labelled = has_layout(folder)
    for name in _pictures(folder):
        path = folder / name
        if not (
            path in masks or (labelled and _OF_MASKS.search(name.as_posix())) or is_marked(path)
        ):
            try:
                yield from ((path, index) for index in slices_of(path))
            except (OSError, ValueError):  # its fault is told when it is opened
                yield path, None


def _below(folder: Path, path: Path) -> str:
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _naturally(name: str) -> list[tuple[int, str]]:
    """So that 2.png comes before 10.png."""
    return [
        (len(digits.lstrip("0")), digits.lstrip("0")) if digits else (0, text)
        for digits, text in re.findall(r"([0-9]+)|([^0-9]+)", name.casefold())
    ]


def _as_tiff(picture: Picture) -> bytes:
    import tifffile

    values, file = picture.values.whole(), io.BytesIO()
    if picture.in_colour and values.shape[2] == 3:
        tifffile.imwrite(file, values, photometric="rgb")
    else:
        bands = np.moveaxis(values, 2, 0)
        tifffile.imwrite(file, bands, photometric="minisblack", metadata={"axes": "CYX"})
    return file.getvalue()
