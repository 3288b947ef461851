"""One painted folder, open: its parts, their threads, and what the page is told of them."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from segacil_ext.files.atomic import real_path
from segacil_ext.labels.findings import Findings
from segacil_ext.paint import messages
from segacil_ext.paint.catalogue import Catalogue
from segacil_ext.paint.changes import Changes
from segacil_ext.paint.classes import Classes
from segacil_ext.paint.editor import Editor, Outcome
from segacil_ext.paint.follower import Follower, View
from segacil_ext.paint.item import Item
from segacil_ext.paint.labels import Labels
from segacil_ext.paint.origin import Origin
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
from segacil_ext.paint.watcher import Watcher
from segacil_ext.settings import PaintSettings

if TYPE_CHECKING:
    from segacil_ext.paint.export import Export
    from segacil_ext.paint.outliner import Outliner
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
        self.project, self._device, self.wording = project, device, wording
        self.changes, self.findings = changes, findings = Changes(), Findings()
        self.catalogue = catalogue = Catalogue(
            folder, project, remember(project, settings), findings
        )
        self._start = starting_model(project, settings, findings)
        self.pictures = pictures = Pictures(project, catalogue, settings.images)
        pictures.reconsider()
        project.save(with_brought(project.classes, catalogue.brought))

        origin = Origin(project, pictures, self._start, catalogue.brought)
        self.labels = labels = Labels(project, catalogue.class_names, origin, changes)
        findings.warnings += labels.follow_originals(catalogue.items)
        self._editing = threading.Lock()
        self._faults: dict[Item | None, Exception] = {}  # of learning
        self.watcher = Watcher(project, catalogue, pictures, labels, self._editing, self._changed)
        report = self._faults.__setitem__
        self.follower = Follower(project, pictures, labels, self._model, changes, report)
        self.scout = Scout(catalogue, labels, self.follower, changes)
        finders = catalogue.item, self.watcher.labelled, self.follower.accepted
        self._editor = Editor(project, labels, *finders)
        self._export: Export | None = None
        self._threads: list[threading.Thread] = []
        self._spawn(self.watcher.run, self.follower.idle.wait)
        self._spawn(self.follower.run, self.watcher.closed)
        self._spawn(self.scout.run, self.watcher.closed)

    def close(self) -> None:
        self.watcher.closed.set()
        self.cancel_export()
        self.follower.wake()
        for thread in self._threads:
            thread.join()

    def look(self, look: messages.Look) -> None:
        item = self.catalogue.item(look.image)
        self.pictures.get(item)  # the model is made to suit the first
        self.follower.view = View(item, look.box, look.objects)
        self._changed()

    def edit(self, edit: messages.Edit) -> Outcome:
        with self._editing:
            if self._export and self._export.reads_labels:
                raise BusyError("the export is reading the labels")
            try:
                outcome = self._editor.apply(edit)
                if self._export:
                    self._export.is_outdated = True
            finally:
                self._changed()
        if outcome.window and (view := self.follower.view) and view.item is outcome.item:
            y, x = ((span.start + span.stop) / 2 for span in outcome.window)
            self.follower.view = replace(view, focus=(x, y))
        return outcome

    def outline(self, hints: messages.Hints) -> list[list[list[float]]]:
        with self.scout.paused():
            return self._outliner.rings(self.catalogue.item(hints.image), hints)

    def export(self, asked: messages.Export) -> None:
        from segacil_ext.paint.export import Export

        def prepare() -> tuple[Procedure, Classes]:
            self.labels.require_files()
            self.watcher.rescan()
            classes = self.project.classes
            painted = {n for item in self.watcher.labelled() for n in self.labels.pixels[item]}
            if not painted or len(painted.union(classes.inherited)) < 2:
                raise ValueError("paint two classes first, such as an object and the background")
            return self._procedure(classes), classes

        def items() -> list[Item]:
            self.watcher.rescan()
            return self.catalogue.items

        with self._editing:
            if self._export and self._export.state["status"] == "running":
                return  # a second click
            self._export = Export(asked, self.changes, self.wording.explain)
            self._spawn(self._export.run, self.project, prepare, items, self._device)
        self.changes.tell()

    def cancel_export(self) -> None:
        if self._export:
            self._export.cancelled.set()

    def describe(self) -> dict[str, Any]:
        """The page's `State`."""
        version, classes, labels = self.changes.version, self.project.classes, self.labels
        pixels, watcher, explain = labels.pixels.copy(), self.watcher, self.wording.explain
        keys, unread = {label: key for key, label in classes.ids.items()}, list(watcher.unread)
        every = (watcher.faults | self._faults).items()
        faults = [own for item, own in every if item is None or item in self.catalogue]
        return {
            "version": version,
            "project": hashlib.sha256(os.fsencode(real_path(self.project.root))).hexdigest()[:16],
            "folder": str(self.catalogue.folder.absolute()),
            "strokes": str(self.project.root.absolute()),
            "images": len(self.catalogue.items),
            "listing": self.catalogue.version,
            "classes": [
                {
                    "id": label,
                    "key": keys[label],
                    "name": name,
                    "colour": f"#{bytes(colour).hex()}",
                    "pixels": sum(own.get(label, 0) for own in pixels.values()),
                    "inherited": label in classes.inherited,
                    "score": self.scout.scores.get(label),
                }
                for label, (name, colour) in classes.table.by_id.items()
            ],
            "stamps": {item.id: stamp for item, stamp in labels.stamps.copy().items()},
            "checksums": {item.id: own for item, own in labels.checksums.copy().items()},
            "labelled": [item.id for item in {*unread, *filter(pixels.get, pixels)}],
            "unread": len(unread),
            "scoring": self.scout.is_scoring,
            "problems": list(map(explain, faults[-_PROBLEMS_SHOWN:])),
            "loss": watcher.loss and explain(watcher.loss),
            "command": self.wording.command(self._procedure(classes)),
            "export": self._export and self._export.describe(),
            **self._editor.describe(),
            **self.follower.describe(),
        }

    @cached_property
    def _outliner(self) -> "Outliner":
        from segacil_ext.paint.outliner import Outliner

        return Outliner(self.pictures, self._device)

    def _procedure(self, classes: Classes) -> Procedure:
        return procedure_for(self.project, classes, self._start)

    def _model(self) -> tuple["Segmenter", tuple[int, ...]]:
        model = self._procedure(classes := self.project.classes).model(self._device)
        if not self._start:  # what "auto" has come to
            self.project.settings["encoder_precision"] = model.encoder.precision
        return model, classes.inherited

    def _changed(self) -> None:
        self.follower.wake()
        self.changes.tell()

    def _spawn(self, work: Callable[..., object], *arguments: object) -> None:
        self._threads.append(threading.Thread(target=work, args=arguments, daemon=True))
        self._threads[-1].start()
