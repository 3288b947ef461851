"""Writes a mask and an overlay for each image."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from torch import Tensor

from segacil_ext.data.images import find_images, read_image
from segacil_ext.data.palette import palette
from segacil_ext.errors import about
from segacil_ext.files.atomic import real_path, remove_partial_files, writable, write_file
from segacil_ext.progress import Progress, ahead
from segacil_ext.segmenter import Segmenter
from segacil_ext.workflows import signatures
from segacil_ext.workflows.overlay import draw_overlay

_OVERLAYS = "overlays"
_NOT_OURS = {
    "foreign": "is not an earlier prediction",
    "edited": "has been changed since it was predicted",
}


@dataclass(frozen=True)
class Job:
    image: Path
    mask: Path
    overlay: Path | None


def plan(sources: Sequence[Path], out: Path, *, overlays: bool) -> list[Job]:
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

    stems = _distinct_stems([name for _, name in found.values()])
    jobs = [
        Job(image, out / f"{stem}.png", out / _OVERLAYS / f"{stem}.jpg" if overlays else None)
        for (image, _), stem in zip(found.values(), stems, strict=True)
    ]
    for path in (path for job in jobs for path in (job.mask, job.overlay) if path):
        if real_path(path) in found:
            raise about(FileExistsError(f"{path} is an input, and would be overwritten"), "out")
        _refuse_loss(path)
    return jobs


def predict(model: Segmenter, jobs: Sequence[Job], progress: Progress) -> list[str]:
    """Goes on past images that cannot be read, and returns what is wrong with each."""
    problems = []
    colours = palette(model.colours).tobytes()
    for folder in {path.parent for job in jobs for path in (job.mask, job.overlay) if path}:
        remove_partial_files(folder)

    def readable() -> Iterator[tuple[Tensor, Job]]:
        for image, job in zip(progress.read(_read, jobs, "Predicting"), jobs, strict=True):
            if isinstance(image, str):
                problems.append(image)
            else:
                yield image, job

    def write(result: tuple[tuple[Tensor, Job], Tensor]) -> None:
        (image, job), classes = result
        mask = Image.fromarray(classes.numpy().astype("uint8"))
        mask.putpalette(colours)
        _refuse_loss(job.mask, mask)  # again, since a long run leaves time to edit it
        write_file(job.mask, signatures.signed_mask(mask), durable=False)
        if job.overlay:
            overlay = draw_overlay(image, mask, model.class_names, model.colours)
            _refuse_loss(job.overlay)
            write_file(job.overlay, signatures.signed_overlay(overlay), durable=False)

    for _ in ahead(write, model.predict_each(readable())):
        pass
    return problems


def _refuse_loss(path: Path, mask: Image.Image | None = None) -> None:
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


def _read(job: Job) -> Tensor | str:
    try:
        return read_image(job.image)
    except (OSError, ValueError) as error:
        return str(error)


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
