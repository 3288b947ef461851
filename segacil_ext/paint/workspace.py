"""One painted folder, open: its parts, their threads, and what the page is told of them."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from segacil_ext.files.atomic import real_path
from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.labels.dataset import Labels as Mask
from segacil_ext.labels.findings import Findings
from segacil_ext.paint import messages
from segacil_ext.paint.catalogue import Item, brought_labels, find_items
from segacil_ext.paint.changes import Changes
from segacil_ext.paint.classes import Classes
from segacil_ext.paint.editor import Editor
from segacil_ext.paint.follower import Follower, View
from segacil_ext.paint.labels import Labels, renumbered
from segacil_ext.paint.pictures import Pictures
from segacil_ext.paint.procedure import (
    Procedure,
    procedure_for,
    remember,
    starting_model,
    with_brought,
)
from segacil_ext.paint.project import Project
from segacil_ext.paint.scout import Scout
from segacil_ext.raster.intake import as_tensor
from segacil_ext.settings import PaintSettings

if TYPE_CHECKING:
    from segacil_ext.paint.export import Export
    from segacil_ext.segmenter import Segmenter

_PROBLEMS_SHOWN = 5


class Wording(NamedTuple):
    """Only the command line knows its flags."""

    command: Callable[[Procedure], str]
    explain: Callable[[Exception], str]


class BusyError(Exception):
    """The same request will succeed later."""


@contextmanager
def open_workspace(
    folder: Path, settings: PaintSettings, device: str | None, wording: Wording
) -> Iterator["Workspace"]:
    if not real_path(folder).is_dir():
        raise NotADirectoryError(f"there is no folder {folder}")
    project = Project(settings.labels or folder / "painted")
    if real_path(folder).is_relative_to(real_path(project.root)):
        raise ValueError(f"the strokes need a folder of their own, and not one that holds {folder}")
    with project.claimed():
        workspace = Workspace(folder, project, settings, device, wording)
        try:
            yield workspace
        finally:
            workspace.close()


class Workspace:
    def __init__(
        self,
        folder: Path,
        project: Project,
        settings: PaintSettings,
        device: str | None,
        wording: Wording,
    ) -> None:
        self._folder, self.project, self._device, self.wording = folder, project, device, wording
        self.changes, self.closed, self.findings = Changes(), threading.Event(), Findings()
        self._brought = brought_labels(folder, remember(project, settings), self.findings)
        self._start = starting_model(project, settings)
        self.items = find_items(folder, project, self._brought)
        self._by_id = {item.id: item for item in self.items}
        project.save(with_brought(project.classes, self._brought))

        names = self._brought.classes.names if self._brought else []
        self.pictures = Pictures(project, self.items, settings.images)
        self.labels = Labels(project, names, self._blank, self.changes)
        self.findings.warnings += self.labels.follow_originals(self.items)
        parts = project, self.pictures, self.labels, self._model, self.changes, self._report
        self.follower = Follower(*parts)
        self.scout = Scout(self.items, self.pictures, self.follower, self.changes)
        self._editor = Editor(project, self.labels, self.item, self._labelled, self._predicted)
        self._editing = threading.Lock()
        self._unread = [item for item in self.items if self.labels.exists(item)]
        self._problems: dict[Item | None, str] = {}
        self._export: Export | None = None
        self._threads: list[threading.Thread] = []
        self._spawn(self._labelled, self.follower.idle.wait)
        self._spawn(self.follower.run, self.closed)
        self._spawn(self.scout.run, self.closed)

    def close(self) -> None:
        self.closed.set()
        self.cancel_export()
        self.follower.wake()
        for thread in self._threads:
            thread.join()

    def item(self, number: int) -> Item:
        if number not in self._by_id:
            raise LookupError(f"there is no image {number}")
        return self._by_id[number]

    def rescan(self) -> None:
        """Takes up the images that have been put in the folder since."""
        with self._editing:
            found = find_items(self._folder, self.project, self._brought)
            self.project.save()
            self.items[:] = [self._by_id.setdefault(item.id, item) for item in found]
        self.changes.tell()

    def look(self, look: messages.Look) -> None:
        self.pictures.get(item := self.item(look.image))  # the model is made to suit the first
        self.follower.view = View(item, look.box)
        self._changed()

    def edit(self, edit: messages.Edit) -> Item | None:
        """Returns the image that it has changed, if it is one."""
        with self._editing:
            if self._export and self._export.reads_labels:
                raise BusyError("the export is reading the labels")
            try:
                item, window = self._editor.apply(edit) or (None, None)
            finally:
                self._changed()
        if window and (view := self.follower.view) and view.item is item:
            y, x = ((span.start + span.stop) / 2 for span in window)
            self.follower.view = replace(view, focus=(x, y))
        return item

    def export(self, asked: messages.Export) -> None:
        from segacil_ext.paint.export import Export

        def prepare() -> tuple[Procedure, Classes]:
            painted = {label for item in self._labelled() for label in self.labels.pixels[item]}
            if not (painted if self._start else painted - {BACKGROUND}):
                raise ValueError("paint an object first, so that there is something to learn")
            return self._procedure(self.project.classes), self.project.classes

        with self._editing:
            if self._export and self._export.state["status"] == "running":
                raise ValueError("an export is running already")
            self._export = Export(asked, self.changes, self.wording.explain)
            self._spawn(self._export.run, prepare, list(self.items), self._device)
        self.changes.tell()

    def cancel_export(self) -> None:
        if self._export:
            self._export.cancelled.set()

    def describe(self) -> dict[str, Any]:
        """The page's `State`."""
        version, classes, labels = self.changes.version, self.project.classes, self.labels
        stamps, pixels = labels.stamps.copy(), labels.pixels.copy()
        return {
            "version": version,
            "project": hashlib.sha256(os.fsencode(real_path(self.project.root))).hexdigest()[:16],
            "folder": str(self._folder.absolute()),
            "strokes": str(self.project.root.absolute()),
            "images": len(self.items),
            "classes": [
                {
                    "id": label,
                    "name": name,
                    "colour": f"#{bytes(colour).hex()}",
                    "pixels": sum(own.get(label, 0) for own in pixels.values()),
                    "inherited": label in classes.inherited,
                }
                for label, (name, colour) in classes.table.by_id.items()
            ],
            "stamps": {item.id: stamp for item, stamp in stamps.items()},
            "labelled": [item.id for item in {*self._unread, *filter(pixels.get, pixels)}],
            "unread": len(self._unread),
            "undo": len(self._editor.done),
            "redo": len(self._editor.undone),
            "problems": list(self._problems.values())[-_PROBLEMS_SHOWN:],
            "command": self.wording.command(self._procedure(classes)),
            "export": self._export and self._export.state,
            **self.follower.describe(),
        }

    def _procedure(self, classes: Classes) -> Procedure:
        return procedure_for(self.project, classes, self._start)

    def _model(self) -> tuple["Segmenter", tuple[int, ...]]:
        model = self._procedure(classes := self.project.classes).model(self._device)
        if not self._start:  # what "auto" has come to
            self.project.settings["encoder_precision"] = model.encoder.precision
        return model, classes.inherited

    def _blank(self, item: Item) -> Mask:
        """Labels take the place of what the starting model has learned, so they start as that."""
        image = self.pictures.get(item)
        if self._start:
            from segacil_ext.segmenter.draft import learned_mask

            if (learned := learned_mask(self._start, as_tensor(image))) is not None:
                return renumbered(learned, self.project.classes.inherited)
        return np.full(image.shape[:2], VOID, np.uint8)

    def _labelled(self, pause: Callable[[], object] = lambda: None) -> list[Item]:
        """Reads the masks that have yet to be, and copies the user's own into the project."""
        while (unread := self._unread) and not self.closed.is_set():
            try:
                self.labels.get(unread[0])
            except (OSError, ValueError) as error:
                self._report(unread[0], error)
            self._unread = unread[1:]
            self._changed()
            pause()
        return list(self.labels.stamps.copy())

    def _predicted(self, item: Item) -> Mask:
        if not (overlay := self.follower.overlay) or overlay.item is not item:
            raise ValueError("that image is no longer the one that is predicted; click again")
        return overlay.mask

    def _report(self, item: Item | None, error: Exception) -> None:
        self._problems[item] = self.wording.explain(error)

    def _changed(self) -> None:
        self.follower.wake()
        self.changes.tell()

    def _spawn(self, work: Callable[..., object], *arguments: object) -> None:
        self._threads.append(threading.Thread(target=work, args=arguments, daemon=True))
        self._threads[-1].start()
