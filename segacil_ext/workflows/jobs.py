"""Which files `predict` is to write, and whether it may."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from segacil_ext.data import tiff
from segacil_ext.data.images import find_images
from segacil_ext.errors import about
from segacil_ext.files.atomic import real_path, writable
from segacil_ext.workflows import signatures

_NOT_OURS = {
    "foreign": "is not an earlier prediction",
    "edited": "has been changed since it was predicted",
}


@dataclass(frozen=True, eq=False)
class Job:
    """An image gets a PNG, a stack gets a TIFF, and a GeoTIFF gets both."""

    image: Path
    name: str  # the image's, in tables
    out: Path
    stem: str
    overlays: bool
    confidence: bool
    tiff: tiff.Header | None  # of a stack or a GeoTIFF

    @property
    def slices(self) -> Sequence[int | None]:
        return range(len(self.tiff.slices)) if self.tiff and self.tiff.slices[1:] else [None]

    @property
    def tiff_suffix(self) -> str:
        beside_it = real_path(self.place("", ".tif")) == real_path(self.image)
        return ".mask.tif" if beside_it else ".tif"

    @property
    def outputs(self) -> list[Path]:
        """The mask comes first."""
        suffixes = [".png"] * (len(self.slices) == 1) + [self.tiff_suffix] * bool(self.tiff)
        folders = ["", *["confidence"] * self.confidence]
        maps = [self.place(folder, suffix) for folder in folders for suffix in suffixes]
        return maps + [self.overlay(index) for index in self.slices if self.overlays]

    def place(self, folder: str, suffix: str) -> Path:
        return self.out / folder / f"{self.stem}{suffix}"

    def overlay(self, index: int | None) -> Path:
        return self.place("overlays", ".jpg" if index is None else f"/{index + 1:04}.jpg")


def plan(sources: Sequence[Path], out: Path, *, overlays: bool, confidence: bool) -> list[Job]:
    """Finds the images and names their outputs, or refuses before anything is written."""
    found: dict[Path, tuple[Path, Path]] = {}  # by real path: the image, and its name in a folder
    for source in sources:
        images = find_images(source)
        if source.is_dir():
            named = [(p, p.relative_to(source)) for p in images if not signatures.is_signed(p)]
        else:
            named = [(source, Path(source.name))]
        if not named:
            raise ValueError(f"there are no images in {source}")
        for image, name in named:
            found.setdefault(real_path(image), (image, name))
    return plan_named(list(found.values()), out, overlays=overlays, confidence=confidence)


def plan_named(
    images: Sequence[tuple[Path, Path]], out: Path, *, overlays: bool, confidence: bool
) -> list[Job]:
    """`plan`, for images that come with their names."""
    found = {real_path(image): (image, name) for image, name in images}
    names = [name for _, name in found.values()]
    uses = Counter(names)
    jobs = [
        Job(
            image,
            (name if uses[name] == 1 else image).as_posix(),
            out,
            stem,
            overlays,
            confidence,
            _special_header(image),
        )
        for (image, name), stem in zip(found.values(), _distinct_stems(names), strict=True)
    ]
    for path, jobs_with_it in Counter(path for job in jobs for path in job.outputs).items():
        if real_path(path) in found:
            raise about(FileExistsError(f"{path} is an input, and would be overwritten"), "out")
        if jobs_with_it > 1:
            raise ValueError(f"{path} would be both a mask and a map; rename the folder confidence")
        refuse_loss(path)
    return jobs


def _special_header(image: Path) -> tiff.Header | None:
    with suppress(OSError, ValueError):  # its fault is told when it is read
        if tiff.is_tiff(image) and ((found := tiff.header(image)).slices[1:] or found.geography):
            return found
    return None


def refuse_loss(path: Path, mask: Image.Image | None = None) -> None:
    """A mask that the first release wrote may have been edited, unless it equals the new one."""
    if not writable(path).exists():
        return
    provenance = signatures.provenance(path)
    fault = _NOT_OURS.get(provenance)
    if provenance == "unknown" and mask is not None and not signatures.holds(path, mask):
        fault = "is from an earlier release, which left no way to tell whether it has been changed"
    if fault:
        message = f"{path} {fault}, and would be overwritten; move it, or write elsewhere"
        raise about(FileExistsError(message), "out")


def _distinct_stems(names: Sequence[Path]) -> list[str]:
    """A stem that two images share takes each one's suffix and, if need be, a number."""

    def key(stem: str) -> str:  # what some file systems take for one name
        return unicodedata.normalize("NFC", stem).casefold()

    stems = [os.path.splitext(name)[0] for name in names]  # noqa: PTH122
    uses = Counter(map(key, stems))
    taken, distinct = set(uses), []
    for name, stem in zip(names, stems, strict=True):
        chosen, number = stem, 1
        while uses[key(stem)] > 1 and key(chosen) in taken:
            chosen = f"{stem}-{name.suffix[1:]}" + f"-{number}" * (number > 1)
            number += 1
        taken.add(key(chosen))
        distinct.append(chosen)
    return distinct
