"""Predicts images into an output folder."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from segacil_ext.outputs.areas import Areas
from segacil_ext.outputs.confidence import Confidence
from segacil_ext.outputs.folder import OutputFolder
from segacil_ext.outputs.jobs import Job, make_jobs
from segacil_ext.outputs.masks import Masks
from segacil_ext.outputs.objects import Objects
from segacil_ext.outputs.overlays import Overlays
from segacil_ext.outputs.polygons import Polygons
from segacil_ext.outputs.predictions import Predictions
from segacil_ext.outputs.writer import Legend, Result, Writer
from segacil_ext.progress import Progress, ahead
from segacil_ext.raster.given import as_raster
from segacil_ext.raster.grid import Scale
from segacil_ext.raster.images import read_picture
from segacil_ext.raster.picture import Picture
from segacil_ext.raster.raster import Raster
from segacil_ext.segmenter import Segmenter

Slice = tuple[Job, int | None]


@contextmanager
def planned(
    images: Iterable[tuple[Path, Path]],
    out: Path,
    *,
    overlays: bool,
    confidence: bool,
    polygons: bool = False,
    objects: bool = False,
) -> Iterator[Predictions]:
    """Takes each image with its name. It refuses before a model is needed."""
    wanted: dict[type[Writer], bool] = {
        Objects: objects,
        Masks: True,
        Areas: True,
        Overlays: overlays,
        Confidence: confidence,
        Polygons: polygons,
    }
    kinds = [kind for kind, is_wanted in wanted.items() if is_wanted]
    jobs = make_jobs(images, out)
    with OutputFolder(out) as folder:
        yield Predictions(folder, jobs, kinds)


def predict(
    model: Segmenter,
    output: Predictions,
    scale: Scale | None,
    progress: Progress,
    min_area: float | None = None,
    ids: Sequence[int] = (),
) -> None:
    """Goes on past images that cannot be read. `ids` take the place of the classes' own."""
    counts, names = Objects in output.kinds, model.class_names
    scorer = model.scorer(objects=counts)
    slices = [(job, index) for job in output.jobs for index in job.slices]

    def read(part: Slice) -> tuple[Raster, Picture | None] | Exception:
        try:
            picture = model.intake.suited(read_picture(part[0].image, part[1]))
            return as_raster(picture, model.intake), picture if counts else None
        except (OSError, ValueError) as error:
            return error

    def readable() -> Iterator[tuple[Raster, tuple[Slice, Picture | None]]]:
        failed = set()
        for image, part in zip(progress.read(read, slices, "Predicting"), slices, strict=True):
            if part[0] in failed:
                continue
            if isinstance(image, Exception):
                failed.add(part[0])
                output.problems.append(image)
            else:
                yield image[0], (part, image[1])

    def written() -> Iterator[tuple[Job, list[Writer]]]:
        decide = partial(scorer.predict, confidence=counts or Confidence in output.kinds)
        for raster, ((job, index), source), windows in scorer.windows(readable(), decide):
            writers = output.writers(job, index, raster.size, source)
            for window, (mask, *others) in windows:
                confidence, heights = (own if own is None else own.cpu().numpy() for own in others)
                picture = raster.read(window)[:3].movedim(0, -1).numpy()
                result = Result(mask.byte().cpu().numpy(), confidence, picture, heights)
                for writer in writers:
                    writer.write(window, result)
            yield job, writers

    def close(made: tuple[Job, list[Writer]]) -> Job:
        """On a thread, since compressing takes a while."""
        for writer in made[1]:
            writer.close()
        return made[0]

    counting = scorer.counting(names) if counts else None
    legend = Legend(names, model.colours, ids or model.codes, scale, counting, min_area, ids)
    with output.writing(legend, _identity(model)):
        for job in ahead(close, written()):
            output.closed(job)


def _identity(model: Segmenter) -> str:
    """A model and its export share it."""
    facts = [step.id for step in model.history.steps], model.class_names
    return f"{zlib.crc32(ascii(facts).encode()):08x}"
