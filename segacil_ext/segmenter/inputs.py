"""Checks the images and masks that callers hand to a `Segmenter`."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from segacil_ext.data.classes import BACKGROUND, VOID
from segacil_ext.data.dataset import Sample
from segacil_ext.data.folder import Folder
from segacil_ext.data.images import find_images, read_image, to_tensor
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


def check_image(image: object) -> Tensor:
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if isinstance(image, Image.Image):
        return to_tensor(image)
    if isinstance(image, np.ndarray):
        image = _from_array(image)
    if not isinstance(image, Tensor):
        raise TypeError(
            f"an image must be a tensor, array, PIL image or path, not {type(image).__name__}"
        )
    if image.dtype != torch.uint8 and not image.is_floating_point():
        raise TypeError(f"an image must be uint8 or floating point, not {image.dtype}")
    if image.ndim != 3 or len(image) != 3 or not image.numel():
        raise ValueError(f"an image must have shape (3, H, W), not {tuple(image.shape)}")
    return image.detach().as_subclass(Tensor)


def from_batches(batches: Batches, ignore_index: int | None, named: int) -> Iterator[Example]:
    pairs = (pair for batch in batches for pair in _check_batch(*batch))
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
    survey: Survey, samples: Sequence[Sample], ids: Sequence[int], progress: Progress
) -> Iterator[Example]:
    """`ids` are the model's, for the folder's classes."""
    table = torch.tensor([*ids, *[IGNORED] * (VOID + 1 - len(ids))], dtype=torch.int16)

    def read(sample: Sample) -> Example:
        image, mask = sample.read()
        held = {
            BACKGROUND,
            *(ids[label] for label in survey.readings[sample].pixels if label != VOID),
        }
        labels = torch.from_numpy(table.numpy()[mask.numpy()])  # torch would start threads here
        return Example(str(sample.image), image, labels, frozenset(held))

    yield from progress.read(read, samples, "Learning")


def unlabelled(images: AnyImage | Folder | Iterable[AnyImage]) -> Iterator[Example]:
    """One image or many, with every pixel ignored. A path may be that of a folder of images."""
    sources: list[Any] = []
    single = isinstance(images, str | os.PathLike | Image.Image | Folder)
    if single or (isinstance(images, Tensor | np.ndarray) and images.ndim < 4):
        images = [images]  # type: ignore[list-item]
    for source in images:  # type: ignore[union-attr]
        if isinstance(source, Folder):
            sources += source.survey().dataset.samples
        else:
            sources += (
                find_images(Path(source)) if isinstance(source, str | os.PathLike) else [source]
            )
    if not sources:
        raise ValueError("no image was given")

    def read(number: int) -> Example:
        source = sources[number]
        image = source.read()[0] if isinstance(source, Sample) else check_image(source)
        name = source.image if isinstance(source, Sample) else source
        mask = torch.tensor(IGNORED, dtype=torch.int16).expand(image.shape[1:])
        return Example(
            str(name) if isinstance(name, Path) else f"image {number}", image, mask, frozenset()
        )

    yield from ahead(read, range(len(sources)))


def _from_array(array: NDArray[Any]) -> Tensor:
    """As image libraries give them: (H, W), or (H, W, 1, 3 or 4). Or else (3, H, W)."""
    if array.ndim == 3 and len(array) == 3 and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    bands = array[..., None] if array.ndim == 2 else array
    if bands.ndim != 3 or bands.shape[2] not in (1, 3, 4):
        raise ValueError(f"an array must have shape (H, W) or (H, W, 3), not {array.shape}")
    if bands.dtype == np.uint16:  # as a file of 16 bits is read
        bands = np.rint(bands * np.float32(255 / 65535)).astype(np.uint8)
    return torch.from_numpy(bands[..., [0, 0, 0] if bands.shape[2] == 1 else [0, 1, 2]]).movedim(
        -1, 0
    )


def _check_batch(images: object, masks: object) -> Iterator[tuple[Tensor, Tensor]]:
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
        image = check_image(given)
        if not isinstance(mask, Tensor):
            raise TypeError(f"a mask must be a tensor, not {type(mask).__name__}")
        if mask.shape != image.shape[1:]:
            raise ValueError(
                f"an image of shape {tuple(image.shape)} needs a mask of shape "
                f"{tuple(image.shape[1:])}, not {tuple(mask.shape)}"
            )
        yield image, mask.as_subclass(Tensor)
