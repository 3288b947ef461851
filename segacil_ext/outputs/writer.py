"""What a writer is given, and what it must do."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from segacil_ext.files.mark import MARK
from segacil_ext.labels.classes import Colour
from segacil_ext.labels.palette import palette
from segacil_ext.outputs.jobs import Job
from segacil_ext.raster.windows import Size, Window

Bytes = NDArray[np.uint8]
Row = dict[str, str]


class Result(NamedTuple):
    """Of one window."""

    mask: Bytes  # (h, w) class ids
    confidence: Bytes | None  # (h, w), if a writer needs it
    picture: Bytes  # (h, w, 3), as the encoder sees it


@dataclass(frozen=True)
class Legend:
    """What a mask's ids and pixels stand for."""

    names: Sequence[str]
    colours: Sequence[Colour]
    pixel_size: float | None = None

    @cached_property
    def palette(self) -> Bytes:
        return palette(self.colours)


class Slot(NamedTuple):
    """A file's name, but for the image's stem."""

    before: str
    after: str

    def name(self, stem: str) -> str:
        return self.before + stem + self.after


@dataclass
class Staged:
    """What has been made of one file's slices so far. Each may be on a thread of its own."""

    job: Job
    legend: Legend
    folder: Path
    # By the table's name or the stack's slot, and then by slice.
    rows: dict[str, dict[int | None, list[Row]]] = field(default_factory=dict)
    stacks: dict[Slot, dict[int | None, Bytes]] = field(default_factory=dict)

    def path(self, slot: Slot) -> Path:
        return self.folder / slot.name(self.job.stem)


class Writer(ABC):
    """One output of one image, or of one slice. Windows come in any order, and do not overlap."""

    def __init__(self, staged: Staged, index: int | None, size: Size) -> None:
        self.staged, self.index, self.size = staged, index, size
        self._wholes: dict[str, Bytes] = {}

    @classmethod
    def slots(cls, job: Job) -> list[Slot]:
        """All the files that it writes for the job."""
        return []

    @abstractmethod
    def write(self, window: Window, result: Result) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def paste(self, layer: str, window: Window, values: Bytes) -> None:
        """For a format that is written whole. One window that covers the image is not copied."""
        if values.shape[:2] == self.size:
            self._wholes[layer] = values
        else:
            self.whole(layer, *values.shape[2:])[window] = values

    def whole(self, layer: str, *bands: int) -> Bytes:
        if layer not in self._wholes:
            self._wholes[layer] = np.zeros((*self.size, *bands), np.uint8)
        return self._wholes[layer]


def save(path: Path, data: bytes) -> None:
    """Into the staging folder, which nobody reads, so it need not be atomic."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise type(error)(f"cannot write {path.name}: {error.strerror}") from error


def save_picture(picture: Image.Image, path: Path) -> None:
    """As a PNG or a JPEG, by its suffix, and with the mark."""
    if path.suffix.lower() == ".png":
        texts = PngImagePlugin.PngInfo()
        texts.add_text("comment", MARK)
        save(path, encoded(picture, "PNG", pnginfo=texts))
    else:
        save(path, encoded(picture, "JPEG", quality=90, comment=MARK))


def encoded(picture: Image.Image, kind: str, **options: object) -> bytes:
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
