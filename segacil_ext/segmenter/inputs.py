"""Checks the images and masks that callers hand to a `Segmenter`."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from segacil_ext.data.classes import BACKGROUND, VOID
from segacil_ext.data.dataset import Sample
from segacil_ext.data.folder import Folder
from segacil_ext.data.images import find_images, from_pillow, read_picture, slices_of
from segacil_ext.data.intake import Intake
from segacil_ext.data.picture import Picture, slice_name
from segacil_ext.data.survey import Survey
from segacil_ext.fit import Batches
from segacil_ext.head.inputs import IGNORED, check_labels
from segacil_ext.progress import Progress, ahead

AnyImage = Tensor | Image.Image | NDArray[Any] | str | os.PathLike[str]


@dataclass(frozen=True)
class Example:
    name: str  # for messages
    image: Tensor  # (3, H, W)
    mask: Tensor  # (H, W) int16 class ids, or IGNORED
    held: frozenset[int]  # the classes that the mask has, and always background


class _Slice(NamedTuple):
    image: Path
    index: int | None  # type: ignore[assignment]


def check_image(image: object, intake: Intake) -> Tensor:
    """A tensor is taken as it is, and all else as a file would be read."""
    if isinstance(image, str | os.PathLike):
        return intake(read_picture(Path(image)))
    if isinstance(image, Image.Image):
        return intake(from_pillow(image, "the image"))
    if isinstance(image, np.ndarray):
        image = _from_array(image, intake)
    if not isinstance(image, Tensor):
        raise TypeError(
            f"an image must be a tensor, array, PIL image or path, not {type(image).__name__}"
        )
    if image.dtype != torch.uint8 and not image.is_floating_point():
        raise TypeError(f"an image must be uint8 or floating point, not {image.dtype}")
    bands = 3 + len(intake.extras)
    if image.ndim != 3 or len(image) != bands or not image.numel():
        raise ValueError(f"an image must have shape ({bands}, H, W), not {tuple(image.shape)}")
    return image.detach().as_subclass(Tensor)


def from_batches(
    batches: Batches, ignore_index: int | None, named: int, intake: Intake
) -> Iterator[Example]:
    pairs = (pair for batch in batches for pair in _check_batch(*batch, intake))
    for number, (image, mask) in enumerate(pairs):
        labels = check_labels(mask, ignore_index)
        counts = torch.bincount(labels.flatten() - IGNORED).tolist()
        if len(counts) - 1 > named:
            raise ValueError(
                f"a mask holds the id {len(counts) - 2}, but there are {named} class names; "
                "extend model.class_names first"
            )
        if ignore_index == VOID < named and counts[0]:
            warnings.warn(
                f"pixels with the label {VOID} are not learned, although the model names a class "
                f"{VOID}; make its head with another ignore_index",
                stacklevel=1,
            )
        held = {label for label, count in enumerate(counts[1:]) if count}
        # A copy, since a loader may reuse its buffers while the image waits for its group.
        yield Example(
            f"image {number}", image.clone(), labels.short(), frozenset({BACKGROUND, *held})
        )


def from_survey(
    survey: Survey,
    samples: Sequence[Sample],
    ids: Sequence[int],
    progress: Progress,
    intake: Intake,
) -> Iterator[Example]:
    """`ids` are the model's, for the folder's classes."""
    table = torch.tensor([*ids, *[IGNORED] * (VOID + 1 - len(ids))], dtype=torch.int16)

    def read(sample: Sample) -> Example:
        image, mask = sample.through(intake).read()
        held = {
            BACKGROUND,
            *(ids[label] for label in survey.readings[sample].pixels if label != VOID),
        }
        labels = torch.from_numpy(table.numpy()[mask.numpy()])  # torch would start threads here
        return Example(sample.name, image, labels, frozenset(held))

    yield from progress.read(read, samples, "Learning")


def unlabelled(images: AnyImage | Folder | Iterable[AnyImage], intake: Intake) -> Iterator[Example]:
    """One image or many, with every pixel ignored. A path may be that of a folder of images."""
    sources: list[Any] = []
    single = isinstance(images, str | os.PathLike | Image.Image | Folder)
    if single or (isinstance(images, Tensor | np.ndarray) and images.ndim < 4):
        images = [images]  # type: ignore[list-item]
    for source in images:  # type: ignore[union-attr]
        if isinstance(source, Folder):
            sources += source.survey().dataset.samples
        elif isinstance(source, str | os.PathLike):
            sources += (
                _Slice(p, index) for p in find_images(Path(source)) for index in slices_of(p)
            )
        else:
            sources.append(source)
    if not sources:
        raise ValueError("no image was given")

    def read(number: int) -> Example:
        source = sources[number]
        if isinstance(source, Sample | _Slice):
            name, image = (
                slice_name(source.image, source.index),
                intake(source.stored()[0] if isinstance(source, Sample) else read_picture(*source)),
            )
        else:
            name, image = f"image {number}", check_image(source, intake)
        mask = torch.tensor(IGNORED, dtype=torch.int16).expand(image.shape[1:])
        return Example(name, image, mask, frozenset())

    yield from ahead(read, range(len(sources)))


def _from_array(array: NDArray[Any], intake: Intake) -> Tensor:
    """As image libraries give them: (H, W), or (H, W, bands). Or else (bands, H, W)."""
    usual = intake.bands in (0, 3)
    counts = (1, 3, 4) if usual else (intake.bands,)
    if array.ndim == 3 and len(array) == (intake.bands or 3) and array.shape[2] not in counts:
        array = array.transpose(1, 2, 0)
    bands = array[..., None] if array.ndim == 2 else array
    if bands.ndim != 3 or bands.shape[2] not in counts:
        shapes = "(H, W) or (H, W, 3)" if usual else f"(H, W, {intake.bands})"
        raise ValueError(f"an array must have shape {shapes}, not {array.shape}")
    bands = bands[..., :3] if usual else bands  # the fourth is alpha
    if bands.size and (intake.ranges or not usual or bands.dtype in (np.uint8, np.uint16)):
        return intake(Picture(bands.copy(), "the image"))
    order = [0, 0, 0] if bands.shape[2] == 1 else list(intake.channels)
    return torch.from_numpy(bands[..., order]).movedim(-1, 0)


def _check_batch(images: object, masks: object, intake: Intake) -> Iterator[tuple[Tensor, Tensor]]:
    """A batch is two stacked tensors or, for images of different sizes, two lists."""
    if isinstance(images, Tensor) and images.ndim != 4:
        raise ValueError(f"images must have shape (B, 3, H, W), not {tuple(images.shape)}")
    if not isinstance(images, Tensor | list | tuple) or not isinstance(
        masks, Tensor | list | tuple
    ):
        raise TypeError(
            "images and masks must be tensors or lists, "
            f"not {type(images).__name__} and {type(masks).__name__}"
        )
    if len(images) != len(masks):
        raise ValueError(f"a batch has {len(images)} images and {len(masks)} masks")
    for given, mask in zip(images, masks, strict=True):
        image = check_image(given, intake)
        if not isinstance(mask, Tensor):
            raise TypeError(f"a mask must be a tensor, not {type(mask).__name__}")
        if mask.shape != image.shape[1:]:
            raise ValueError(
                f"an image of shape {tuple(image.shape)} needs a mask of shape "
                f"{tuple(image.shape[1:])}, not {tuple(mask.shape)}"
            )
        yield image, mask.as_subclass(Tensor)
