"""Learns the painted folder as `learn` does, and predicts every image as `predict` does."""

import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from segacil_ext.labels.folder import Folder
from segacil_ext.paint import messages
from segacil_ext.paint.catalogue import Item
from segacil_ext.paint.changes import Changes
from segacil_ext.paint.classes import Classes
from segacil_ext.paint.procedure import Procedure
from segacil_ext.progress import Progress, following
from segacil_ext.raster.grid import given_scale
from segacil_ext.segmenter import Segmenter
from segacil_ext.segmenter.record import MODEL_FILE
from segacil_ext.workflows import model_file
from segacil_ext.workflows.predict import planned, predict

T = TypeVar("T")


class _CancelledError(Exception):
    pass


class Export(Progress):
    """Each goes into a new folder, which has its name only once it is whole."""

    def __init__(
        self, asked: messages.Export, changes: Changes, explain: Callable[[Exception], str]
    ) -> None:
        self._asked, self._changes, self._explain = asked, changes, explain
        self.cancelled = threading.Event()
        self.reads_labels = True  # so they must not change
        self.state: dict[str, Any] = {"status": "running", "label": "Starting", "share": 0}

    def run(
        self,
        prepare: Callable[[], tuple[Procedure, Classes]],
        items: Sequence[Item],
        device: str | None,
    ) -> None:
        partial = None
        try:
            procedure, classes = prepare()
            shutil.rmtree(partial := procedure.folder / ".export", ignore_errors=True)
            model = self._learn(procedure, classes, device)
            self.reads_labels = False
            model_file.save_solved(model, partial / MODEL_FILE, self)
            problems = self._predict(model, items, partial / "masks") if self._asked.masks else []
            self._tell("Finishing", 1)
            names = (procedure.folder / f"export-{number}" for number in count(1))
            folder = partial.rename(next(name for name in names if not name.exists()))
            ended = {"status": "done", "folder": str(folder.absolute()), "problems": problems}
        except _CancelledError:
            ended = {"status": "cancelled"}
        except Exception as error:  # it is shown, and painting goes on
            ended = {"status": "failed", "problems": [self._explain(error)]}
        if partial:
            shutil.rmtree(partial, ignore_errors=True)
        self.reads_labels, self.state = False, ended
        self._changes.tell()

    def track(self, items: Iterable[T], label: str, total: int) -> Iterator[T]:
        done = 0
        with following(lambda share: self._tell(label, (done + share) / total)):
            self._tell(label, 0)
            for item in items:
                yield item
                self._tell(label, (done := done + 1) / total)

    def _tell(self, label: str, share: float) -> None:
        if self.cancelled.is_set():
            raise _CancelledError
        self.state = {"status": "running", "label": label, "share": share}
        self._changes.tell()

    def _learn(self, procedure: Procedure, classes: Classes, device: str | None) -> Segmenter:
        folder, settings = Folder(procedure.folder, "train", self), procedure.settings
        folder.survey()
        model = procedure.model(device)
        model.suit(folder, settings.images)
        model.learn(folder, settings.replace, again=settings.again)
        colours = dict(classes.table.by_id.values())
        model.colours = [colours[name] for name in model.class_names]
        return model

    def _predict(self, model: Segmenter, items: Sequence[Item], out: Path) -> list[str]:
        named = [
            (item.original if item.original.exists() else item.copy, _file_name(item))
            for item in items
        ]
        with planned(named, out, overlays=False, confidence=False, objects=model.objects) as made:
            size = self._asked.pixel_size
            predict(model, made, given_scale(size) if size else None, self)
        return list(map(self._explain, made.problems))


def _file_name(item: Item) -> Path:
    """Below the folder of masks, even for an image that lies outside the user's folder."""
    name = Path(item.name if item.index is None else item.name.rpartition("[")[0])
    return Path(name.name) if name.is_absolute() or ".." in name.parts else name
