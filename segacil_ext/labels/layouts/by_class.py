"""A black and white mask for each class, as Label Studio exports its brush.

It is masks/IMAGE-CLASS-0.png, or masks/CLASS/IMAGE.png. Where two overlap, the smaller is on top.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from segacil_ext.labels.classes import VOID
from segacil_ext.labels.dataset import Dataset, Drawn, DrawnOnce, Sample, misfit
from segacil_ext.labels.findings import Findings, UnlabelledError
from segacil_ext.labels.layouts.pairing import Index, index, only
from segacil_ext.labels.listing import Listing
from segacil_ext.labels.mask_file import NO_DATA, MaskFile, read_levels
from segacil_ext.raster.images import is_image

_LABEL_STUDIOS = re.compile(r"(.+?)-annotation-\d+-by-.*?-(?:tag|labels?)-(.+)-\d+")


def read(images: Path, masks: Path, listed: Listing | None, findings: Findings) -> Dataset | None:
    """None, unless the masks' names are of this kind."""
    pictures, files = index(images, is_image), index(masks)
    if pictures.keys() & files.keys():
        return None
    named = {stem: pair for stem in files if (pair := _image_and_class(stem, pictures, listed))}
    if not named:
        return None
    classes, marked = listed or Listing(f"the masks' names in {masks}"), defaultdict(list)
    for stem, paths in files.items():
        with findings.collecting():
            if stem not in named or named[stem][0] not in pictures:
                raise ValueError(
                    f"{paths[0]} does not name an image of {images} and a class; call it "
                    "IMAGE-CLASS-0.png, or name each image after its task, as task-1.jpg"
                )
            marked[named[stem][0]].append((only(paths), classes.add(named[stem][1], findings)))
    samples = []
    for stem, paths in pictures.items():
        with findings.collecting():
            if not (own := marked[stem]):
                raise UnlabelledError(f"{paths[0]} has no mask in {masks}; add one, or move it")
            draw = DrawnOnce(partial(_draw, only(paths), own), *(path for path, _ in own))
            samples.append(Sample(only(paths), own[0][0], draw))
    return Dataset(classes, samples, f"{len(samples)} images with a mask for each class in {masks}")


def _image_and_class(stem: str, pictures: Index, listed: Listing | None) -> tuple[str, str] | None:
    if found := _LABEL_STUDIOS.fullmatch(stem):
        return found[1], found[2]
    folder, _, rest = stem.partition("/")
    readings = [(rest, folder)]
    for own in (re.sub(r"[-_]\d+$", "", stem), stem):
        readings += [(own[: at.start()], own[at.end() :]) for at in re.finditer("[-_]", own)]
    known = (
        pair
        for pair in readings
        if pair[0] in pictures and listed and listed.table.find(pair[1]) is not None
    )
    return next(known, None)


def _draw(image: Path, masks: Sequence[tuple[Path, int]], height: int, width: int) -> Drawn:
    """A soft brush counts from half its strength."""
    numbers, regions = np.zeros((height, width), np.int32), []
    for number, (path, _) in enumerate(masks, 1):
        if (levels := read_levels(MaskFile(path)).whole()).shape != numbers.shape:
            raise misfit(path, levels.shape, image, numbers.shape)
        numbers[levels == NO_DATA] = len(masks) + 1
        regions.append((np.flatnonzero(2 * levels > max(levels.max(), 0)), number))
    for places, number in sorted(regions, key=lambda region: -len(region[0])):
        numbers.flat[places] = number
    return Drawn(Drawn.of_shapes(numbers, [*(label for _, label in masks), VOID]).classes)
