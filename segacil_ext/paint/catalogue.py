"""Finds a folder's images, and the masks that the user has brought."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from segacil_ext.files.mark import is_marked
from segacil_ext.labels.dataset import Dataset, NoSuchSplitError
from segacil_ext.labels.findings import Findings, UnlabelledError
from segacil_ext.labels.layouts import has_layout, open_dataset
from segacil_ext.outputs.jobs import folded, free_name
from segacil_ext.paint.item import Item
from segacil_ext.paint.project import Project
from segacil_ext.raster.formats import is_picture
from segacil_ext.raster.images import slices_of, visible_files
from segacil_ext.raster.picture import slice_name
from segacil_ext.settings import MaskSettings

# In a labelled folder these are no images, whichever split they belong to.
_OF_MASKS = re.compile(
    r"(^|/)(masks|labels|annotations|segmentation(class|object)\w*|gt(fine|coarse))/|_mask\.\w+$",
    re.IGNORECASE,
)


class Catalogue:
    """`items` is replaced, and never written to, so any thread may go through it."""

    def __init__(
        self, folder: Path, project: Project, masks: MaskSettings, findings: Findings
    ) -> None:
        self.folder, self._project, self._masks = folder, project, masks
        self._files = _editions(folder)
        self.brought = _brought_labels(folder, masks, findings)
        self.class_names = self.brought.classes.names if self.brought else []
        self.items = self._found()
        self._by_id = {item.id: item for item in self.items}
        self.version = 0

    def __contains__(self, item: Item) -> bool:
        return self._by_id.get(item.id) is item

    def item(self, number: int) -> Item:
        if number not in self._by_id:
            raise LookupError(f"there is no image {number}")
        return self._by_id[number]

    def has_changed(self) -> bool:
        """Whether files have come, gone or changed since it was last asked."""
        before, self._files = self._files, _editions(self.folder)
        return before != self._files

    def reread_masks(self) -> None:
        brought = _brought_labels(self.folder, self._masks, Findings())
        if brought and brought.classes.names != self.class_names:
            raise ValueError(
                f"the masks in {self.folder} have other classes now; start segacil paint again"
            )
        self.brought = brought

    def relist(self) -> None:
        """No edit may be under way."""
        items = self._found()
        for place, item in enumerate(items):
            known = self._by_id.get(item.id)
            is_same = known and known.edition == item.edition and not item.brought
            if known and (is_same or known.copy.exists()):
                known.name, known.original, known.index = item.name, item.original, item.index
                known.brought, items[place] = item.brought, known
        self._by_id, self.items = {item.id: item for item in items}, items
        self.version += 1

    def _found(self) -> list[Item]:
        """An image that has strokes stays, even if the user's own file has gone."""
        project, folder = self._project, self.folder
        samples = {(s.image, s.index): s for s in (self.brought.samples if self.brought else ())}
        sources = _images(folder, {s.annotation for s in samples.values()})
        named = {slice_name(_below(folder, p), n): (p, n) for p, n in [*sources, *samples]}
        stems, taken = dict(project.stems), set(map(folded, project.stems.values()))
        for name, (path, index) in named.items():
            if name not in stems:
                wanted = path.stem if index is None else f"{path.stem}-{index + 1:04}"
                stems[name] = free_name(wanted, taken)
        copies = {folded(path.stem): path for path in visible_files(project.images)}

        def listed(number: int, name: str, stem: str) -> Iterator[Item]:
            copy = copies.get(folded(stem))
            if source := named.get(name) or (copy and (copy, None)):
                path, index = source
                copy = copy or project.images / (stem + (path.suffix if index is None else ".tif"))
                own = project.masks / f"{stem}.png", samples.get(source), self._files.get(path, "")
                yield Item(number, name, path, index, copy, *own)

        def items() -> list[Item]:
            return [one for n, pair in enumerate(stems.items()) for one in listed(n, *pair)]

        swapped = _renamed(found := items())
        project.stems = stems = {swapped.get(name, name): stem for name, stem in stems.items()}
        return sorted(items() if swapped else found, key=lambda item: _naturally(item.name))


def _editions(folder: Path) -> dict[Path, str]:
    found = {}
    for path in visible_files(folder):
        with suppress(OSError):  # it has just gone
            found[path] = f"{(status := path.stat()).st_size}-{status.st_mtime_ns}"
    return found


def _renamed(items: list[Item]) -> dict[str, str]:
    """Each labelled image's name that has gone, and the name that it has now; and the reverse."""
    swapped: dict[str, str] = {}
    gone = [item for item in items if not item.is_present]
    free = [item for item in items if not item.copy.exists()] if gone else []
    for old in gone:
        for new in free:
            with suppress(OSError, ValueError):  # its fault is told when it is opened
                is_in_place = old.name.endswith(slice_name("", new.index))
                if is_in_place and new.name not in swapped and new.equals(old.copy):
                    swapped |= {old.name: new.name, new.name: old.name}
                    break
    return swapped


def _brought_labels(folder: Path, masks: MaskSettings, findings: Findings) -> Dataset | None:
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
