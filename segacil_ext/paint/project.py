"""The folder of strokes, and what it remembers beside its masks.

images/  masks/  classes.txt    a plain-layout folder, of the images that have labels
start.safetensors               a copy of the model that painting started from, if any
cache/                          the encoder's features of the images
.paint.json                     colours, settings, and each image's name here
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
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
_VERSION = 2


class Project:
    def __init__(self, root: Path) -> None:
        self.root, self.start = root, root / "start.safetensors"
        self.images, self.masks = root / "images", root / "masks"
        self.classes, self.intake = Classes(), Intake()
        self.stems: dict[str, str] = {}  # of each image's files here. Its place is its id
        self.settings: dict[str, Any] = {}
        self._saving = threading.Lock()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Reads the folder, or makes it, and keeps a second server out."""
        mark = self.root / PAINT_MARK
        if self.root.exists() and not mark.exists() and any(visible_files(self.root)):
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
                self.save()
            yield

    def save(self, classes: Classes | None = None) -> None:
        """With these classes, which become its own only if they are saved."""
        with self._saving:
            classes = classes or self.classes
            saved = {
                "version": _VERSION,
                "classes": [[label, *one] for label, one in classes.table.by_id.items()],
                "inherited": classes.inherited,
                "brought": classes.brought,
                "intake": asdict(self.intake),
                "settings": self.settings,
                "stems": self.stems,
            }
            if classes.table:
                write_file(self.root / LIST, str(classes.text()).encode())
            write_file(self.root / PAINT_MARK, json.dumps(saved).encode())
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
            self.classes = Classes(ClassTable(by_id), tuple(saved["inherited"]), saved["brought"])
            clips = bool(saved["intake"].get("ranges"))  # as version 1 did
            self.intake = Intake(**{"clips": clips, "as_stored": True} | saved["intake"])
            self.settings, self.stems = saved["settings"], saved["stems"]
            if saved["version"] == 1:
                self.settings["emphasis"] = "even"
