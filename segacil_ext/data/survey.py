"""One reading of every sample, so that whatever is broken is found before any learning."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from segacil_ext.data.classes import BACKGROUND, VOID, name_key
from segacil_ext.data.dataset import Dataset, Sample
from segacil_ext.data.findings import Findings
from segacil_ext.data.images import is_picture, open_picture, orientation


@dataclass(frozen=True)
class Reading:
    """The hashes are of pixels and class names; not of file names, formats or class ids."""

    pixels: dict[int, int]  # by class id, void included
    image_digest: bytes
    digest: bytes  # with the mask
    flipped: bool  # by an EXIF tag that keeps its size, so a mask would fit it either way

    @property
    def classes(self) -> set[int]:
        return self.pixels.keys() - {BACKGROUND, VOID}


def inspect(sample: Sample, names: Sequence[str]) -> Reading | str:
    """What the sample holds, or what is wrong with it."""
    try:
        picture = sample.open()
        image, mask = (tensor.numpy() for tensor in sample.read(picture))
        turn = orientation(picture)
        flipped = turn > 1 and (turn <= 4 or picture.width == picture.height)
        if flipped and is_picture(sample.annotation):
            flipped = orientation(open_picture(sample.annotation)) != turn
    except (OSError, ValueError) as error:
        return str(error)
    counts = sum(np.bincount(row, minlength=VOID + 1) for row in np.array_split(mask.ravel(), 16))
    pixels = {label: count for label, count in enumerate(np.asarray(counts).tolist()) if count}
    digest = hashlib.sha256(str(image.shape).encode())
    digest.update(np.ascontiguousarray(image.transpose(1, 2, 0)).data)
    image_digest = digest.digest()
    keys = {"" if c == VOID else name_key(names[c]): c for c in pixels if c != BACKGROUND}
    for key in sorted(keys):
        digest.update(key.encode(errors="replace"))
        digest.update(np.packbits(mask == keys[key]).data)
    return Reading(pixels, image_digest, digest.digest(), flipped)


@dataclass(frozen=True)
class Survey:
    dataset: Dataset
    readings: Mapping[Sample, Reading]

    @property
    def digest(self) -> str:
        digests = sorted(reading.digest for reading in self.readings.values())
        return hashlib.sha256(b"".join(digests)).hexdigest()

    def pixels(self, label: int) -> int:
        return sum(reading.pixels.get(label, 0) for reading in self.readings.values())

    def images(self, label: int) -> int:
        return sum(label in reading.pixels for reading in self.readings.values())

    def totals(self) -> dict[str, object]:
        """The pixels of each class that has any, by its name, and the void ones."""
        counts = {name: self.pixels(label) for label, name in enumerate(self.dataset.classes.names)}
        return {"pixels": {name: n for name, n in counts.items() if n}, "void": self.pixels(VOID)}

    def check_flips(self, findings: Findings) -> None:
        if flipped := [s.image for s, reading in self.readings.items() if reading.flipped]:
            findings.warnings.append(
                f"an EXIF tag mirrors or turns {len(flipped)} of the images, such as {flipped[0]}. "
                "Their masks are taken to fit them as a viewer shows them; if one was drawn on "
                "the stored pixels, remove the tag"
            )

    def check_classes(self, findings: Findings) -> None:
        """A class with no pixels is a warning; a folder with none at all is a problem."""
        classes, where = self.dataset.classes, self.dataset.description
        empty = [
            repr(n) for label, n in enumerate(classes.names) if label and not self.pixels(label)
        ]
        if len(empty) == len(classes.names) - 1:
            hint = f"; {VOID} is void unless there is one class" * (self.pixels(VOID) > 0)
            findings.problems.append(
                f"no labelled object in {where}: every pixel is background or void. "
                f"Mark objects with the ids of {classes.source}{hint}"
            )
        elif empty:
            findings.warnings.append(f"no pixels of {', '.join(empty)} in {where}")
