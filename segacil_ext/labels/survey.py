"""One reading of every sample, so that whatever is broken is found before any learning."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from segacil_ext.labels.classes import BACKGROUND, VOID, name_key
from segacil_ext.labels.dataset import Dataset, Sample
from segacil_ext.labels.findings import Findings
from segacil_ext.raster.formats import is_picture
from segacil_ext.raster.images import read_header
from segacil_ext.raster.intake import Intake, Levels, measure
from segacil_ext.raster.picture import Picture
from segacil_ext.raster.plane import Plane


@dataclass(frozen=True)
class Reading:
    """The hashes are of pixels and class names; not of file names, formats or class ids."""

    pixels: dict[int, int]  # by class id, void included
    image_digest: bytes
    digest: bytes  # with the mask
    flipped: bool  # by an EXIF tag that keeps its size, so a mask would fit it either way
    levels: Levels
    has_objects: bool  # which its labels tell apart

    @property
    def classes(self) -> set[int]:
        return self.pixels.keys() - {BACKGROUND, VOID}


def inspect(sample: Sample, names: Sequence[str]) -> Reading | str:
    """What the sample holds, or what is wrong with it."""
    try:
        picture, (mask, objects) = sample.opened()
        flipped = picture.turn > 1 and (picture.turn <= 4 or len(set(mask.size)) == 1)
        if flipped and is_picture(sample.annotation):
            flipped = read_header(sample.annotation).turn != picture.turn
        image = _hashed(picture, levels := measure(picture))
        digest = hashlib.sha256(str((image.depth, *mask.size)).encode())
        for band in image:
            digest.update(np.ascontiguousarray(band).data)
    except (OSError, ValueError) as error:
        return str(error)
    counts = np.sum([Image.fromarray(band).histogram() for band in mask], 0)
    pixels = {label: count for label, count in enumerate(counts.tolist()) if count}
    image_digest = digest.digest()
    keys = {"" if c == VOID else name_key(names[c]): c for c in pixels if c != BACKGROUND}
    for key in sorted(keys):
        digest.update(key.encode(errors="replace"))
        for band in mask:
            digest.update(np.packbits(band == keys[key]).data)
    return Reading(pixels, image_digest, digest.digest(), flipped, levels, objects is not None)


def _hashed(picture: Picture, levels: Levels) -> Plane:
    """As bytes of RGB where those say what the image is, so that its format does not matter."""
    ends = [level for span in levels.spans for level in span]
    fills = not ends or (min(ends) >= 0 and levels.white / 2 < max(ends) <= levels.white)
    if levels.bands == 3 and fills and not picture.values.block:
        return Intake().planes(replace(picture, valid=None if not ends else picture.valid))[0]
    return picture.values


@dataclass(frozen=True)
class Survey:
    dataset: Dataset
    readings: Mapping[Sample, Reading]
    painted: bool = False  # by `paint`, whose user has had every listed class at hand

    @property
    def digest(self) -> str:
        digests = sorted(reading.digest for reading in self.readings.values())
        return hashlib.sha256(b"".join(digests)).hexdigest()

    @property
    def has_objects(self) -> bool:
        return any(reading.has_objects for reading in self.readings.values())

    def pixels(self, label: int) -> int:
        return sum(reading.pixels.get(label, 0) for reading in self.readings.values())

    def images(self, label: int) -> int:
        return sum(label in reading.pixels for reading in self.readings.values())

    def marked(self) -> set[int]:
        """The classes that have pixels, apart from the first."""
        return set().union(*(reading.classes for reading in self.readings.values()))

    def totals(self) -> dict[str, object]:
        """The pixels of each class that has any, by its name, and the void ones."""
        counts = {name: self.pixels(label) for label, name in enumerate(self.dataset.classes.names)}
        return {"pixels": {name: n for name, n in counts.items() if n}, "void": self.pixels(VOID)}

    def levels(self) -> list[Levels]:
        return [reading.levels for reading in self.readings.values()]

    def check_bands(self, findings: Findings) -> None:
        kinds = {reading.levels.bands: sample.name for sample, reading in self.readings.items()}
        if len(kinds) > 1:
            listed = " and ".join(f"{name} has {bands}" for bands, name in kinds.items())
            findings.problems.append(
                f"the images differ in their bands: {listed}; export them alike"
            )

    def check_flips(self, findings: Findings) -> None:
        if flipped := [s.image for s, reading in self.readings.items() if reading.flipped]:
            findings.warnings.append(
                f"an EXIF tag mirrors or turns {len(flipped)} of the images, such as {flipped[0]}. "
                "Their masks are taken to fit them as a viewer shows them; if one was drawn on "
                "the stored pixels, remove the tag"
            )

    def check_classes(self, findings: Findings) -> None:
        """A class with no pixels is a warning, and `require_objects` refuses more."""
        names = self.dataset.classes.names
        if empty := [repr(name) for c, name in enumerate(names) if c and not self.pixels(c)]:
            findings.warnings.append(
                f"no pixels of {', '.join(empty)} in {self.dataset.description}"
            )
        if self.pixels(VOID):  # which is then most likely the objects
            with findings.collecting():
                self.require_objects()

    def require_objects(self) -> None:
        """A folder with none has been misread, unless it holds counter-examples."""
        if not self.marked() and not self.painted:
            hint = f"; {VOID} is void unless there is one class" * (self.pixels(VOID) > 0)
            raise ValueError(
                f"no labelled object in {self.dataset.description}: every pixel is background or "
                f"void. Mark objects with the ids of {self.dataset.classes.source}{hint}"
            )
