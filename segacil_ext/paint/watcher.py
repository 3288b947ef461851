"""Follows the user's folder and the project's, for as long as the server runs."""

import threading
import time
from collections.abc import Callable

from segacil_ext.paint.catalogue import Catalogue
from segacil_ext.paint.item import Item
from segacil_ext.paint.labels import Labels
from segacil_ext.paint.pictures import Pictures
from segacil_ext.paint.project import Project

_PAUSE, _LEISURE = 1, 30  # seconds between two looks; and at least that many times a look's time


class Watcher:
    """`editing` is held during an edit, and `changed` is called after each piece of news."""

    def __init__(
        self,
        project: Project,
        catalogue: Catalogue,
        pictures: Pictures,
        labels: Labels,
        editing: threading.Lock,
        changed: Callable[[], None],
    ) -> None:
        self._project, self._catalogue = project, catalogue
        self._pictures, self._labels = pictures, labels
        self._editing, self._changed = editing, changed
        self.closed, self._scanning = threading.Event(), threading.Lock()
        self.faults: dict[Item | None, Exception] = {}  # of each mask, and of the folder
        self.loss: OSError | None = None  # of what was saved
        self.unread = dict.fromkeys(filter(labels.exists, catalogue.items))

    def run(self, pause: Callable[[], object]) -> None:
        """`pause` is called between two masks."""
        seconds = 0.0
        while not self.closed.is_set():
            self.labelled(pause)
            self.closed.wait(max(_PAUSE, _LEISURE * seconds))
            started = time.thread_time()
            self.check_files()
            is_new = not self.loss and self.rescan()
            seconds = 0 if is_new else time.thread_time() - started

    def labelled(self, pause: Callable[[], object] = lambda: None) -> list[Item]:
        """Reads the masks that have yet to be, and copies the user's own into the project."""
        for item in list(self.unread):
            if self.closed.is_set():
                break
            try:
                self._labels.get(item)
            except (OSError, ValueError) as error:
                self.faults[item] = error
            self.unread.pop(item, None)
            self._changed()
            pause()
        return list(self._labels.stamps.copy())

    def check_files(self) -> None:
        before, loss = str(self.loss), None
        try:
            self._labels.require_files()
        except OSError as error:
            loss = error
        self.loss = loss
        if str(loss) != before:
            self._changed()

    def rescan(self) -> bool:
        """Takes up the images that have come, gone, changed or been renamed, if any have."""
        with self._scanning:
            try:
                if not self._catalogue.has_changed():
                    return False
                self.faults.pop(None, None)
                try:
                    self._catalogue.reread_masks()
                finally:
                    self._relist()
            except (OSError, ValueError) as error:
                self.faults[None] = error
        self._changed()
        return True

    def _relist(self) -> None:
        with self._editing:
            self._catalogue.relist()
            self._pictures.reconsider()
            self._project.save()
        items, labels = self._catalogue.items, self._labels
        self.unread |= dict.fromkeys(
            i for i in items if i not in labels.stamps and labels.exists(i)
        )
