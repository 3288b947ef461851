"""What a step learns from: rasters with their marks, out of a caller's batches or a folder."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from segacil_ext.errors import warn
from segacil_ext.fit import Batches
from segacil_ext.head.inputs import check_labels
from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.labels.dataset import Sample
from segacil_ext.labels.folder import Folder, own_part
from segacil_ext.labels.marks import Marks
from segacil_ext.progress import ahead
from segacil_ext.raster.given import AnyImage, as_raster
from segacil_ext.raster.images import find_images, read_picture, slices_of
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import whole

Example = tuple[Raster, Marks | None]  # an image that is to be forgotten has no marks


def from_batches(
    batches: Batches, ignore_index: int | None, named: int, intake: Intake
) -> Iterator[Example]:
    pairs = (pair for batch in batches for pair in _pairs(*batch))
    for number, (image, mask) in enumerate(pairs):
        raster = as_raster(image, intake)
        if not isinstance(mask, Tensor):
            raise TypeError(f"a mask must be a tensor, not {type(mask).__name__}")
        if tuple(mask.shape) != raster.size:
            raise ValueError(
                f"an image of shape {raster.shape} needs a mask of shape {raster.size}, "
                f"not {tuple(mask.shape)}"
            )
        marks = Marks(check_labels(mask.as_subclass(Tensor), ignore_index).short().cpu().numpy())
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
        yield Raster(raster.read(whole(raster.size)).clone(), f"image {number}"), marks


def from_folder(folder: Folder, ids: Sequence[int], intake: Intake) -> Iterator[Example]:
    """This worker's part. `ids` are the model's, for the folder's classes, which it covers."""

    def read(sample: Sample) -> Example:
        picture, mask = sample.stored()
        marks = Marks.of_bytes(mask, ids, covers=set(ids) - {BACKGROUND})
        return Raster(intake(picture), sample.name), marks

    survey = folder.survey()
    samples = own_part(survey, survey.dataset.samples, folder.team)
    yield from folder.progress.read(read, samples, "Learning")


def unmarked(images: AnyImage | Folder | Iterable[AnyImage], intake: Intake) -> Iterator[Example]:
    """One image or many. A path may be that of a folder of images."""
    is_single = isinstance(images, str | os.PathLike | Image.Image | Folder)
    is_single |= isinstance(images, Tensor | np.ndarray) and images.ndim < 4
    given: Any = [images] if is_single else images
    readers: list[Callable[[], object]] = []
    for source in given:
        if isinstance(source, Folder):
            readers += (one.picture for one in source.survey().dataset.samples)
        elif isinstance(source, str | os.PathLike):
            paths = find_images(Path(source))
            readers += (partial(read_picture, p, index) for p in paths for index in slices_of(p))
        else:
            readers.append(partial(lambda image: image, source))
    if not readers:
        raise ValueError("no image was given")

    def read(number: int) -> Example:
        return as_raster(readers[number](), intake, f"image {number}"), None

    yield from ahead(read, range(len(readers)))


def _pairs(images: object, masks: object) -> Iterator[tuple[object, object]]:
    """A batch is two stacked tensors or, for images of different sizes, two lists."""
    if isinstance(images, Tensor) and images.ndim != 4:
        raise ValueError(f"images must have shape (B, 3, H, W), not {tuple(images.shape)}")
    kinds = Tensor, list, tuple
    if not (isinstance(images, kinds) and isinstance(masks, kinds)):
        raise TypeError(
            "images and masks must be tensors or lists, "
            f"not {type(images).__name__} and {type(masks).__name__}"
        )
    if len(images) != len(masks):
        raise ValueError(f"a batch has {len(images)} images and {len(masks)} masks")
    return zip(images, masks, strict=True)
