"""Learns the painted folder as `learn` does, and predicts every image as `predict` does."""

import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from segacil_ext.files.atomic import write_file
from segacil_ext.labels.folder import Folder
from segacil_ext.paint import messages
from segacil_ext.paint.changes import Changes
from segacil_ext.paint.classes import LIST, Classes
from segacil_ext.paint.item import Item
from segacil_ext.paint.procedure import Procedure
from segacil_ext.paint.project import Project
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
        self.is_outdated = False  # by an edit since
        self.state: dict[str, Any] = {"status": "running", "label": "Starting", "share": 0}

    def run(
        self,
        project: Project,
        prepare: Callable[[], tuple[Procedure, Classes]],
        items: Callable[[], Sequence[Item]],
        device: str | None,
    ) -> None:
        partial = None
        try:
            procedure, classes = prepare()
            shutil.rmtree(partial := procedure.folder / ".export", ignore_errors=True)
            model = self._learn(procedure, classes, device)
            self.reads_labels = False
            model_file.save_solved(model, partial / MODEL_FILE, self)
            problems = self._predict(model, classes, items(), partial) if self._asked.masks else []
            self._tell("Finishing", 1)
            folder = partial.rename(project.free_path("export-{}"))
            ended = {"status": "done", "folder": str(folder.absolute()), "problems": problems}
        except _CancelledError:
            ended = {"status": "cancelled"}
        except Exception as error:  # it is shown, and painting goes on
            ended = {"status": "failed", "problems": [self._explain(error)]}
        if partial:
            shutil.rmtree(partial, ignore_errors=True)
        self.reads_labels, self.state = False, ended
        self._changes.tell()

    def describe(self) -> dict[str, Any] | None:
        """Why one has failed is of no use after the next edit."""
        if self.is_outdated and self.state["status"] in ("failed", "cancelled"):
            return None
        return self.state | {"outdated": self.is_outdated}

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

    def _predict(
        self, model: Segmenter, classes: Classes, items: Sequence[Item], folder: Path
    ) -> list[str]:
        """The masks have the page's ids, which may have gaps that the model's have not."""
        asked, named = self._asked, [(i.original, _file_name(i)) for i in items if i.is_present]
        objects, ids = asked.objects or model.objects, map(classes.table.require, model.class_names)
        wanted = {"overlays": objects, "polygons": asked.polygons, "objects": objects}
        scale = given_scale(asked.pixel_size) if asked.pixel_size else None
        with planned(named, folder / "masks", confidence=False, **wanted) as made:
            predict(model, made, scale, self, ids=list(ids))
        write_file(folder / LIST, str(classes.text()).encode())
        gone = [
            f"{i.name} is no longer in the folder, so it has no mask"
            for i in items
            if not i.is_present
        ]
        return [*map(self._explain, made.problems), *gone]


def _file_name(item: Item) -> Path:
    """Below the folder of masks, even for an image that lies outside the user's folder."""
    name = Path(item.name if item.index is None else item.name.rpartition("[")[0])
    return Path(name.name) if name.is_absolute() or ".." in name.parts else name
