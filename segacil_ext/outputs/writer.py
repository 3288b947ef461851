"""What a writer is given, and what it must do."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from segacil_ext.files.mark import MARK
from segacil_ext.labels.classes import VOID, Colour
from segacil_ext.labels.palette import palette
from segacil_ext.objects.finding import Counting
from segacil_ext.outputs.jobs import Job
from segacil_ext.raster.grid import Grid, Scale
from segacil_ext.raster.packed import Packed, Spool
from segacil_ext.raster.picture import Picture
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Size, Window

Bytes = NDArray[np.uint8]
Row = dict[str, str]


class Result(NamedTuple):
    """Of one window."""

    mask: Bytes  # (h, w) class ids, and VOID for no data
    confidence: Bytes | None  # (h, w), if a writer needs it
    picture: Bytes  # (h, w, 3), as the encoder sees it
    heights: Bytes | None = None  # (h, w), of a model that has learned objects


@dataclass(frozen=True)
class Legend:
    """What a mask's ids and pixels stand for."""

    names: Sequence[str]
    colours: Sequence[Colour]
    codes: Sequence[int]  # in maps
    scale: Scale | None = None  # in place of the images' own
    counting: Counting | None = None  # if objects are wanted
    min_area: float | None = None
    ids: Sequence[int] = ()  # in all other masks, if they are not the classes' places

    @cached_property
    def palette(self) -> Bytes:
        """By those ids."""
        colours = palette()
        colours[self.stored(np.arange(len(self.colours[:VOID]), dtype=np.uint8))] = self.colours[
            :VOID
        ]
        return colours

    def stored(self, mask: Bytes) -> Bytes:
        if not self.ids:
            return mask
        return np.array([*self.ids, *[VOID] * (VOID + 1 - len(self.ids))], np.uint8)[mask]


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
    spool: Spool  # holds the layers and the texts
    rows: dict[str, dict[int | None, list[Row]]] = field(default_factory=dict)  # by table and slice
    layers: dict[tuple[str, int | None], Packed] = field(default_factory=dict)  # by name and slice
    texts: dict[int | None, list[slice]] = field(default_factory=dict)  # each slice's polygons
    # Where objects are wanted: each slice's file, to measure, and the rows of its objects.
    pictures: dict[int | None, Picture] = field(default_factory=dict)
    objects: dict[int | None, list[dict[str, Any]]] = field(default_factory=dict)

    @cached_property
    def grid(self) -> Grid:
        """To measure by."""
        own = self.job.header.grid
        return replace(own, stated=self.legend.scale) if self.legend.scale else own

    @property
    def scale_with_unit(self) -> Scale | None:
        given = self.legend.scale
        return given if given and given.unit else self.job.header.grid.stated

    def path(self, slot: Slot) -> Path:
        return self.folder / slot.name(self.job.stem)


class Writer(ABC):
    """One output of one image, or of one slice. Windows come in any order, and do not overlap."""

    def __init__(self, staged: Staged, index: int | None, size: Size) -> None:
        self.staged, self.index, self.size = staged, index, size

    @classmethod
    def slots(cls, job: Job) -> list[Slot]:
        """All the files that it writes for the job."""
        return []

    @abstractmethod
    def write(self, window: Window, result: Result) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @classmethod  # noqa: B027
    def finish(cls, staged: Staged) -> None:
        """Once all slices have been closed."""

    def keep(self, layer: str, window: Window, values: Array) -> None:
        key, staged = (layer, self.index), self.staged
        staged.layers.setdefault(key, Packed(self.size, staged.spool)).write(window, values)

    def kept(self, layer: str) -> Plane:
        """By any writer of this slice."""
        return self.staged.layers[layer, self.index].plane()


def save(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Into the staging folder, which nobody reads, so it need not be atomic."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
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
