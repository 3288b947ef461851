"""Writes a mask for each image and, on request, an overlay and a map of confidence."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from segacil_ext.data.images import find_images, read_image
from segacil_ext.data.palette import palette
from segacil_ext.errors import about
from segacil_ext.files.atomic import real_path, remove_partial_files, writable, write_file
from segacil_ext.progress import Progress, ahead
from segacil_ext.segmenter import Segmenter
from segacil_ext.segmenter.decoder import Prediction
from segacil_ext.workflows import signatures
from segacil_ext.workflows.overlay import draw_overlay

_NOT_OURS = {
    "foreign": "is not an earlier prediction",
    "edited": "has been changed since it was predicted",
}


@dataclass(frozen=True)
class Job:
    image: Path
    name: str  # the image's, in tables
    mask: Path
    overlay: Path | None
    confidence: Path | None

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.mask, self.overlay, self.confidence) if path]


@dataclass(frozen=True)
class Outcome:
    pixels: dict[str, list[int]]  # of each class, by the image's name
    problems: list[str]  # what is wrong with each image that has no mask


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

    names = [name for _, name in found.values()]
    uses = Counter(names)
    jobs = [
        Job(
            image,
            (name if uses[name] == 1 else image).as_posix(),
            out / f"{stem}.png",
            out / "overlays" / f"{stem}.jpg" if overlays else None,
            out / "confidence" / f"{stem}.png" if confidence else None,
        )
        for (image, name), stem in zip(found.values(), _distinct_stems(names), strict=True)
    ]
    for path, jobs_with_it in Counter(path for job in jobs for path in job.outputs).items():
        if real_path(path) in found:
            raise about(FileExistsError(f"{path} is an input, and would be overwritten"), "out")
        if jobs_with_it > 1:
            raise ValueError(f"{path} would be both a mask and a map; rename the folder confidence")
        _refuse_loss(path)
    return jobs


def predict(model: Segmenter, jobs: Sequence[Job], progress: Progress) -> Outcome:
    """Goes on past images that cannot be read."""
    problems = []
    colours, names = palette(model.colours).tobytes(), model.class_names
    for folder in {path.parent for job in jobs for path in job.outputs}:
        remove_partial_files(folder)

    def readable() -> Iterator[tuple[Tensor, Job]]:
        for image, job in zip(progress.read(_read, jobs, "Predicting"), jobs, strict=True):
            if isinstance(image, str):
                problems.append(image)
            else:
                yield image, job

    def write(result: tuple[tuple[Tensor, Job], Prediction]) -> tuple[str, list[int]]:
        (image, job), prediction = result
        mask = Image.fromarray(prediction.mask.numpy().astype(np.uint8))
        mask.putpalette(colours)
        _write_png(job.mask, mask)
        if job.confidence and prediction.confidence is not None:
            _write_png(job.confidence, Image.fromarray(prediction.confidence.numpy()))
        if job.overlay:
            overlay = draw_overlay(image, mask, names, model.colours)
            _refuse_loss(job.overlay)
            write_file(job.overlay, signatures.signed_overlay(overlay), durable=False)
        return job.name, mask.histogram()[: len(names)]

    predictions = model.predict_each(readable(), confidence=any(job.confidence for job in jobs))
    return Outcome(dict(ahead(write, predictions)), problems)


def _write_png(path: Path, picture: Image.Image) -> None:
    _refuse_loss(path, picture)  # again, since a long run leaves time to edit it
    write_file(path, signatures.signed_mask(picture), durable=False)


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
