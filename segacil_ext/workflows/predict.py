"""Predicts images into an output folder."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from segacil_ext.data.images import read_picture
from segacil_ext.outputs.areas import Areas
from segacil_ext.outputs.confidence import Confidence
from segacil_ext.outputs.folder import OutputFolder
from segacil_ext.outputs.jobs import Job, make_jobs
from segacil_ext.outputs.masks import Masks
from segacil_ext.outputs.overlays import Overlays
from segacil_ext.outputs.predictions import Predictions
from segacil_ext.outputs.writer import Legend, Result, Writer
from segacil_ext.progress import Progress, ahead
from segacil_ext.segmenter import Segmenter
from segacil_ext.segmenter.decoder import Prediction

Slice = tuple[Job, int | None]


@contextmanager
def planned(
    images: Iterable[tuple[Path, Path]], out: Path, *, overlays: bool, confidence: bool
) -> Iterator[Predictions]:
    """Takes each image with its name. It refuses before a model is needed."""
    kinds: list[type[Writer]] = [Masks, Areas, *[Overlays] * overlays, *[Confidence] * confidence]
    jobs = make_jobs(images, out)
    with OutputFolder(out) as folder:
        yield Predictions(folder, jobs, kinds)


def predict(
    model: Segmenter, output: Predictions, pixel_size: float | None, progress: Progress
) -> None:
    """Goes on past images that cannot be read."""
    slices = [(job, index) for job in output.jobs for index in job.slices]

    def read(part: Slice) -> Tensor | Exception:
        try:
            return model.intake(read_picture(part[0].image, part[1]))
        except (OSError, ValueError) as error:
            return error

    def readable() -> Iterator[tuple[Tensor, Slice]]:
        failed = set()
        for image, part in zip(progress.read(read, slices, "Predicting"), slices, strict=True):
            if part[0] in failed:
                continue
            if isinstance(image, Exception):
                failed.add(part[0])
                output.problems.append(image)
            else:
                yield image, part

    def write(made: tuple[tuple[Tensor, Slice], Prediction]) -> Job:
        (image, (job, index)), (mask, confidence) = made
        levels = None if confidence is None else confidence.numpy()
        result = Result(mask.byte().numpy(), levels, image[:3].permute(1, 2, 0).numpy())
        height, width = mask.shape
        for writer in output.writers(job, index, (height, width)):
            writer.write((slice(0, height), slice(0, width)), result)
            writer.close()
        return job

    predictions = model.predict_each(readable(), confidence=Confidence in output.kinds)
    legend = Legend(model.class_names, model.colours, pixel_size)
    with output.writing(legend, _identity(model)):
        for job in ahead(write, predictions):
            output.closed(job)


def _identity(model: Segmenter) -> str:
    """A model and its export share it."""
    facts = [step.id for step in model.history.steps], model.class_names
    return f"{zlib.crc32(ascii(facts).encode()):08x}"
