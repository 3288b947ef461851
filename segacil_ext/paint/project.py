"""The folder of strokes, and what it remembers beside its masks.

images/  masks/  classes.txt    a plain-layout folder, of the images that have labels
start.safetensors               a copy of the model that painting started from, if any
start-1.safetensors             those that it started from before
cache/                          the encoder's features of the images
.paint.json                     colours, settings, and each image's name here
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from segacil_ext.errors import about
from segacil_ext.files.atomic import write_file
from segacil_ext.files.header import blaming
from segacil_ext.labels.table import Class, ClassTable
from segacil_ext.labels.text import read_json, read_text
from segacil_ext.paint.classes import LIST, Classes, names_in
from segacil_ext.raster.images import PAINT_MARK, visible_files
from segacil_ext.raster.intake import Intake

CACHE = "cache"
_VERSION = 3


class Project:
    def __init__(self, root: Path) -> None:
        self.root, self.start = root, root / "start.safetensors"
        self.images, self.masks = root / "images", root / "masks"
        self.classes, self.intake = Classes(), Intake()
        self.stems: dict[str, str] = {}  # of each image's files here. Its place is its id
        self.settings: dict[str, Any] = {}
        self._mark = root / PAINT_MARK
        self._saving = threading.Lock()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Reads the folder, or makes it, and keeps a second server out."""
        mark, files = self._mark, visible_files(self.root) if self.root.exists() else ()
        if not mark.exists() and any(not own.is_relative_to(self.root / CACHE) for own in files):
            message = f"{self.root} holds other files, so strokes cannot be kept there"
            raise about(FileExistsError(message), "labels")
        try:
            for folder in (self.images, self.masks):
                folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.root / ".lock").acquire(timeout=0)
        except Timeout:
            raise OSError(f"another segacil paint is working in {self.root}") from None
        except OSError as error:
            raise about(error, "labels") from None
        with lock:
            if mark.exists():
                self._read(mark)
            else:
                self._write(self.classes)
            yield

    def require_folder(self) -> None:
        """A write would make it again, with none of the earlier work."""
        if not (self._mark.exists() and self.masks.exists() and self.images.exists()):
            raise FileNotFoundError(
                f"{self.root} has been deleted or moved, with the strokes in it; put it back, or "
                "run segacil paint again to start afresh"
            )

    def save(self, classes: Classes | None = None) -> None:
        """With these classes, which become its own only if they are saved."""
        with self._saving:
            self.require_folder()
            self._write(classes or self.classes)

    def free_path(self, form: str) -> Path:
        """With the lowest number that makes it a new one."""
        paths = (self.root / form.format(number) for number in count(1))
        return next(path for path in paths if not path.exists())

    def _write(self, classes: Classes) -> None:
        saved = {
            "version": _VERSION,
            "classes": [[label, *one] for label, one in classes.table.by_id.items()],
            "ids": classes.ids,
            "inherited": classes.inherited,
            "brought": classes.brought,
            "intake": asdict(self.intake),
            "settings": self.settings,
            "stems": self.stems,
        }
        if classes.table:
            write_file(self.root / LIST, str(classes.text()).encode())
        write_file(self._mark, json.dumps(saved).encode())
        self.classes = classes

    def _read(self, mark: Path) -> None:
        saved = read_json(mark)
        with blaming(mark):
            if saved["version"] > _VERSION:
                raise ValueError("a later release has written it; upgrade segacil_ext")
            by_id = {label: Class(name, (r, g, b)) for label, name, (r, g, b) in saved["classes"]}
            listed = names_in(read_text(self.root / LIST)) if (self.root / LIST).exists() else {}
            if listed.keys() == by_id.keys():  # a name may have been corrected there
                by_id = {label: one._replace(name=listed[label]) for label, one in by_id.items()}
            ids = saved["ids"] if saved["version"] > 2 else {str(label): label for label in by_id}
            origins = tuple(saved["inherited"]), saved["brought"]
            self.classes = Classes(ClassTable(by_id), *origins, ids)
            clips = bool(saved["intake"].get("ranges"))  # as version 1 did
            self.intake = Intake(**{"clips": clips, "as_stored": True} | saved["intake"])
            self.settings, self.stems = saved["settings"], saved["stems"]
            if saved["version"] == 1:
                self.settings["emphasis"] = "even"
