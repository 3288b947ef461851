"""What a step learns from: rasters with their marks, out of a caller's batches or a folder."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from segacil_ext.errors import warn
from segacil_ext.fit import Batches
from segacil_ext.head.inputs import IGNORED, check_labels
from segacil_ext.labels.classes import VOID
from segacil_ext.labels.dataset import Drawn, Sample
from segacil_ext.labels.folder import Folder, own_part
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.stacks import Stack
from segacil_ext.progress import ahead
from segacil_ext.raster.given import AnyImage, as_raster
from segacil_ext.raster.images import find_images, read_picture, slices_of
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.picture import Picture
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import whole

_GROUP = 16


class Example(NamedTuple):
    raster: Raster
    marks: Marks | None  # an image that is to be forgotten has none
    stack: Stack | None = None  # that it is a slice of
    source: str = ""  # the file or the folder that the caller has named
    stands_for_equals: bool = False  # since it has no file that would tell it from them


@dataclass(frozen=True, eq=False)
class Given:
    """An example to be scored, as a `Labelled`."""

    raster: Raster
    marks: Marks
    index = None

    @property
    def name(self) -> str:
        return self.raster.name

    def picture(self) -> Raster:
        return copy(self.raster)

    def opened(self) -> tuple[Raster, Drawn]:
        return self.picture(), Drawn(
            self.marks.ids.map(lambda ids: ids.astype(np.uint8))
        )  # -1 is VOID


def in_groups(examples: Iterator[Example]) -> Iterator[list[Given]]:
    """So that a loader is never held whole."""
    while group := [Given(one.raster, one.marks) for one in islice(examples, _GROUP) if one.marks]:
        yield group


def one_by_one(batches: Batches) -> Batches:
    return (pair for batch in batches for pair in _pairs(*batch))


def from_pairs(
    pairs: Batches, ignore_index: int | None, named: int, intake: Intake, *, objects: bool
) -> Iterator[Example]:
    for number, (image, mask) in enumerate(pairs):
        raster = as_raster(image, intake)
        if not isinstance(mask, Tensor):
            raise TypeError(f"a mask must be a tensor, not {type(mask).__name__}")
        if tuple(mask.shape) not in (raster.size, (1, *raster.size)):
            raise ValueError(
                f"an image of shape {raster.shape} needs a mask of shape {raster.size}, "
                f"not {tuple(mask.shape)}"
            )
        mask = _as_ids(mask.as_subclass(Tensor).reshape(raster.size))
        ids = check_labels(mask, ignore_index).short().cpu().numpy()
        marks = Marks(np.where(raster.valid.whole(), ids, IGNORED) if raster.valid else ids)
        if max(marks.held) >= named:
            raise ValueError(
                f"a mask holds the id {max(marks.held)}, but there are {named} class names; "
                "extend model.class_names first"
            )
        if ignore_index == VOID < named and marks.counts.sum() < mask.numel():
            warn(
                f"pixels with the label {VOID} are not learned, although the model names a class "
                f"{VOID}; make its head with another ignore_index"
            )
        # A copy, since a loader may reuse its buffers while the image waits for its group.
        own = Raster(
            raster.read(whole(raster.size)).clone(), f"image {number}", is_deep=raster.is_deep
        )
        yield Example(own, marks.with_objects() if objects else marks)


def _as_ids(mask: Tensor) -> Tensor:
    """Loaders that were written for a binary loss give booleans, or floats."""
    if mask.is_floating_point() and not (mask.frac() == 0).all():
        raise ValueError(
            "a mask of floats must hold whole class ids; do not scale it as an image, and resize "
            "it by the nearest neighbour"
        )
    return mask if mask.is_complex() else mask.long()


def from_folder(
    folder: Folder, ids: Sequence[int], covers: Iterable[int], intake: Intake, *, objects: bool
) -> Iterator[Example]:
    """This worker's part. `ids` are the model's, for the folder's classes."""
    survey, covers = folder.survey(), frozenset(covers)
    stacks = _stacks(list(map(_file, survey.dataset.samples)), intake, survey.digest)

    def read(sample: Sample) -> Example:
        picture, drawn = sample.opened()
        raster = as_raster(picture, intake)
        raster.name = sample.name
        marks = Marks.of_bytes(drawn.classes, ids, covers)
        marks = marks.with_objects(drawn.objects) if objects else marks
        return Example(raster, marks, stacks.get(sample.image))

    samples = own_part(survey, survey.dataset.samples, folder.team)
    yield from folder.progress.read(read, samples, "Learning")


def image_ids(folder: Folder, intake: Intake) -> set[bytes]:
    def read(sample: Sample) -> bytes:
        return as_raster(sample.picture(), intake).id

    samples = folder.team.part(folder.survey().dataset.samples)
    own = set(folder.progress.read(read, samples, "Looking for known images"))
    return own.union(*folder.team.share(own))


def sources(images: AnyImage | Folder | Iterable[AnyImage]) -> list[Any]:
    """One image or many. A path may be that of a folder of images."""
    is_single = isinstance(images, str | os.PathLike | Image.Image | Folder)
    is_single |= isinstance(images, Tensor | np.ndarray) and images.ndim < 4
    given: Any = [images] if is_single else images
    if not (given := list(given)):
        raise ValueError("no image was given")
    return list(given)


def folders_among(given: Iterable[Any]) -> list[Path]:
    return [path for path in map(_path_of, given) if path and path.is_dir()]


def unmarked(given: Sequence[Any], intake: Intake) -> Iterator[Example]:
    """Of `sources`. What lies in a folder and cannot be read is passed over, with a warning."""
    for number, source in enumerate(given):
        if path := _path_of(source):
            yield from _found(source, path, intake)
        else:
            raster = as_raster(source, intake, f"image {number}")
            yield Example(raster, None, None, raster.name, stands_for_equals=True)


def _path_of(source: object) -> Path | None:
    if isinstance(source, Folder):
        return source.path
    return Path(source) if isinstance(source, str | os.PathLike) else None


class _File(NamedTuple):
    path: Path
    index_in_stack: int | None
    read: Callable[[], Picture]


def _file(sample: Sample) -> _File:
    return _File(sample.image, sample.index, sample.picture)


def _found(source: object, path: Path, intake: Intake) -> Iterator[Example]:
    @contextmanager
    def passing_over() -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            if not path.is_dir():
                raise
            warn(f"a file is passed over: {error}")

    def read(file: _File) -> Example | None:
        with passing_over():
            return Example(as_raster(file.read(), intake), None, stacks.get(file.path), str(path))
        return None

    files = list(map(_file, source.survey().dataset.samples)) if isinstance(source, Folder) else []
    for image in () if files else find_images(path):
        with passing_over():
            files += [_File(image, n, partial(read_picture, image, n)) for n in slices_of(image)]
    stacks = _stacks(files, intake, "")
    found = filter(None, ahead(read, files))
    if (first := next(found, None)) is None:
        raise ValueError(f"no image in {path} can be read")
    yield from chain([first], found)


def _stacks(files: Iterable[_File], intake: Intake, salt: str) -> dict[Path, Stack]:
    slices = defaultdict(list)
    for file in files:
        if file.index_in_stack is not None:
            slices[file.path].append(file.read)
    return {path: Stack(f"{salt}{path}", own, intake) for path, own in slices.items()}


def _pairs(images: object, masks: object) -> Iterator[tuple[object, object]]:
    """A batch is two stacked tensors or, for images of different sizes, two lists."""
    if isinstance(images, Tensor) and images.ndim != 4:
        raise ValueError(f"images must have shape (B, bands, H, W), not {tuple(images.shape)}")
    kinds = Tensor, list, tuple
    if not (isinstance(images, kinds) and isinstance(masks, kinds)):
        raise TypeError(
            "images and masks must be tensors or lists, "
            f"not {type(images).__name__} and {type(masks).__name__}"
        )
    if len(images) != len(masks):
        raise ValueError(f"a batch has {len(images)} images and {len(masks)} masks")
    return zip(images, masks, strict=True)
