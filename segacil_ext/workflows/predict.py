"""Writes a mask for each image and, on request, an overlay and a map of confidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from segacil_ext.data.images import read_picture
from segacil_ext.data.palette import palette
from segacil_ext.data.picture import slice_name
from segacil_ext.files.atomic import remove_partial_files, write_file
from segacil_ext.progress import Progress, ahead
from segacil_ext.segmenter import Segmenter
from segacil_ext.segmenter.decoder import Prediction
from segacil_ext.workflows import signatures
from segacil_ext.workflows.jobs import Job, refuse_loss
from segacil_ext.workflows.overlay import draw_overlay

Slice = tuple[Job, int | None]


@dataclass(frozen=True)
class Outcome:
    pixels: dict[str, list[int]]  # of each class, by the image's name
    problems: list[Exception]  # what is wrong with each image that has no mask


def predict(model: Segmenter, jobs: Sequence[Job], progress: Progress) -> Outcome:
    """Goes on past images that cannot be read."""
    outcome, colours, names = Outcome({}, []), palette(model.colours), model.class_names
    slices = [(job, index) for job in jobs for index in job.slices]
    for folder in {path.parent for job in jobs for path in job.outputs}:
        remove_partial_files(folder)

    def read(part: Slice) -> Tensor | Exception:
        try:
            return model.intake(read_picture(part[0].image, part[1]))
        except (OSError, ValueError) as error:
            return error

    def readable() -> Iterator[tuple[Tensor, Slice]]:
        for image, part in zip(progress.read(read, slices, "Predicting"), slices, strict=True):
            if isinstance(image, Exception):
                outcome.problems.append(image)
            else:
                yield image, part

    def write(
        result: tuple[tuple[Tensor, Slice], Prediction],
    ) -> tuple[Slice, list[int], Prediction]:
        (image, (job, index)), prediction = result
        mask = Image.fromarray(prediction.mask.numpy().astype(np.uint8))
        mask.putpalette(colours.tobytes())
        if index is None:
            _write_png(job.place("", ".png"), mask)
            if prediction.confidence is not None:
                _write_png(
                    job.place("confidence", ".png"), Image.fromarray(prediction.confidence.numpy())
                )
        if job.overlays:
            picture = Image.fromarray(image[:3].permute(1, 2, 0).numpy())
            overlay = signatures.signed_overlay(draw_overlay(picture, mask, names, model.colours))
            refuse_loss(job.overlay(index))
            write_file(job.overlay(index), overlay, durable=False)
        return (job, index), mask.histogram()[: len(names)], prediction

    predictions = model.predict_each(readable(), confidence=any(job.confidence for job in jobs))
    for job, results in groupby(ahead(write, predictions), lambda result: result[0][0]):
        made = []
        for (_, index), pixels, prediction in results:
            outcome.pixels[slice_name(job.name, index)] = pixels
            made.append(prediction)
        if job.tiff and len(made) == len(job.slices):
            _write_tiffs(job, made, colours)
    return outcome


def _write_png(path: Path, picture: Image.Image) -> None:
    refuse_loss(path, picture)  # again, since a long run leaves time to edit it
    write_file(path, signatures.signed_mask(picture), durable=False)


def _write_tiffs(job: Job, made: Sequence[Prediction], colours: NDArray[np.uint8]) -> None:
    """With the image's own axes, and its place on the Earth."""
    assert job.tiff
    axes, tags = job.tiff.axes, job.tiff.geography
    layers: dict[str, Any] = {
        "": {"photometric": "palette", "colormap": colours.T * np.uint16(257)}
    }
    layers |= {"confidence": {"photometric": "minisblack"}} if job.confidence else {}
    for place, (folder, options) in enumerate(layers.items()):
        values = np.stack([np.asarray(one[place], np.uint8) for one in made])
        values = values.reshape(*axes.values(), *values.shape[1:])
        described = {"metadata": {"axes": "".join(axes) + "YX"}, "extratags": tags}
        refuse_loss(path := job.place(folder, job.tiff_suffix))
        write_file(path, signatures.signed_tiff(values, **described, **options), durable=False)
