"""Carries out the page's edits, and can undo each."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from segacil_ext.labels.classes import VOID
from segacil_ext.labels.dataset import Labels as Mask
from segacil_ext.paint import messages, shapes
from segacil_ext.paint.classes import Classes
from segacil_ext.paint.item import Item
from segacil_ext.paint.labels import Labels
from segacil_ext.paint.project import Project
from segacil_ext.raster.windows import Window

_UNDO_STEPS, _UNDO_BYTES = 1000, 2**27
_REMEMBERED_KEYS, _STEPS_SHOWN = 4096, 32


@dataclass(frozen=True)
class _Patch:
    """A window of a mask, before and after."""

    item: Item
    window: Window
    sides: tuple[bytes, bytes]

    @classmethod
    def of(cls, item: Item, window: Window, before: Mask, after: Mask) -> Self:
        return cls(
            item, window, (zlib.compress(before.tobytes(), 1), zlib.compress(after.tobytes(), 1))
        )


@dataclass(frozen=True)
class _Step:
    key: str
    patches: list[_Patch]
    classes: tuple[Classes, Classes]

    @property
    def nbytes(self) -> int:
        return sum(len(side) for patch in self.patches for side in patch.sides)


class Outcome(NamedTuple):
    """With the part of an image that has changed, if it is one."""

    item: Item | None = None
    window: Window | None = None
    note: str = ""


class Editor:
    """For one thread at a time. An edit is on the disk when `apply` returns.

    Args:
        item: gives the image that has an id.
        labelled: gives every image that has a mask, once all those have been read.
        accepted: gives the pixels that an Accept stands for, if they are of that class.
    """

    def __init__(
        self,
        project: Project,
        labels: Labels,
        item: Callable[[int], Item],
        labelled: Callable[[], Iterable[Item]],
        accepted: Callable[[Item, messages.Accept, int], shapes.Shape],
    ) -> None:
        self._project, self._labels = project, labels
        self._item, self._labelled, self._accepted = item, labelled, accepted
        self._keys: deque[str] = deque(maxlen=_REMEMBERED_KEYS)
        self._done: deque[_Step] = deque(maxlen=_UNDO_STEPS)
        self._undone: deque[_Step] = deque()
        # The tab that has changed each mask last, and the checksums that it alone has changed.
        self._authors: dict[Item, tuple[str, set[int | None]]] = {}

    def apply(self, edit: messages.Edit) -> Outcome:
        if edit.key in self._keys:
            return Outcome()
        self._project.require_folder()
        step, note = (
            (self._travel(edit), "") if isinstance(edit, messages.Travel) else self._do(edit)
        )
        self._keys.append(edit.key)
        if not step or step.classes[0] is not step.classes[1]:
            return Outcome(note=note)
        return Outcome(step.patches[0].item, step.patches[0].window, note)

    def describe(self) -> dict[str, list[str]]:
        """The last few steps of each list, so that the page can name one."""
        lists = {"undo": self._done.copy(), "redo": self._undone.copy()}
        return {name: [step.key for step in own][-_STEPS_SHOWN:] for name, own in lists.items()}

    def _do(self, edit: messages.Edit) -> tuple[_Step | None, str]:
        before = after = self._project.classes
        if isinstance(edit, messages.Marking):
            patches, note = self._marking(edit, before.id_of(edit.label))
        else:
            (patches, after), note = self._of_classes(edit, before), ""
        if not patches and after == before:
            return None, note
        self._take(step := _Step(edit.key, patches, (before, after)), 1, edit.tab)
        self._done.append(step)
        self._undone.clear()
        while len(self._done) > 1 and sum(step.nbytes for step in self._done) > _UNDO_BYTES:
            self._done.popleft()
        return step, note

    def _travel(self, edit: messages.Travel) -> _Step | None:
        is_redo, lists = edit.kind == "redo", (self._done, self._undone)
        source, target = lists[is_redo], lists[not is_redo]
        if source and source[-1].key == edit.step:
            self._take(source[-1], is_redo, edit.tab)
            target.append(source.pop())
            return target[-1]
        if edit.step in self._keys and all(step.key != edit.step for step in source):
            return None  # it has changed nothing, or another tab has done the same
        raise ValueError(
            f"that {edit.kind} was left out, since other changes or a restart have come between"
        )

    def _of_classes(self, edit: messages.Edit, classes: Classes) -> tuple[list[_Patch], Classes]:
        if isinstance(edit, messages.AddClass):
            is_there = edit.key in classes.ids  # a server that has stopped since has saved it
            return [], classes if is_there else classes.added(edit.name, key=edit.key)[0]
        if isinstance(edit, messages.ChangeClass):
            name, colour = classes.table.by_id[label := classes.id_of(edit.label)]
            red, green, blue = bytes.fromhex(edit.colour[1:]) if edit.colour else colour
            name = name if edit.name is None else edit.name
            return [], classes.with_class(label, name, (red, green, blue))
        assert isinstance(edit, messages.JoinClass)
        joined = classes.joined(
            label := classes.id_of(edit.label), to := classes.id_of(edit.target)
        )
        holders = [item for item in self._labelled() if label in self._labels.pixels[item]]
        return [self._joining(item, label, to) for item in holders], joined

    def _marking(self, edit: messages.Marking, label: int) -> tuple[list[_Patch], str]:
        """One that was made on an older mask must not cover labels that its user has not seen."""
        mask = self._labels.get(item := self._item(edit.image))
        window, inside = self._shape(edit, item, label, mask.shape)
        before, note = mask[window], ""
        changing = inside & (before != label)
        if isinstance(edit, messages.Accept):
            changing &= before == VOID
        elif not self._is_current(edit, item) and (changing & (before != VOID)).any():
            changing &= before == VOID
            note = f"{item.name} has changed since you painted there, so its labels were kept"
        after = np.where(changing, np.uint8(label), before)
        return [_Patch.of(item, window, before, after)] * bool(changing.any()), note

    def _is_current(self, edit: messages.Marking, item: Item) -> bool:
        tab, earlier = self._authors.get(item, ("", ()))
        is_own = tab == edit.tab and edit.checksum in earlier
        return is_own or edit.checksum == self._labels.checksums.get(item)

    def _shape(
        self, edit: messages.Marking, item: Item, label: int, size: Sequence[int]
    ) -> shapes.Shape:
        match edit:
            case messages.Stroke():
                return shapes.stroke(edit.points, edit.size, size)
            case messages.Polygon():
                return shapes.polygon(edit.points, size)
            case messages.Outline():
                return shapes.outline(edit.rings, size)
        assert isinstance(edit, messages.Accept)
        return self._accepted(item, edit, label)

    def _joining(self, item: Item, label: int, target: int) -> _Patch:
        mask = self._labels.get(item)
        joined = np.where(mask == label, np.uint8(target), mask)
        return _Patch.of(item, (slice(None), slice(None)), mask, joined)

    def _take(self, step: _Step, side: int, tab: str) -> None:
        """Whenever the process dies, every id in a mask has its class."""
        project, classes = self._project, step.classes[side]
        changes = classes is not project.classes
        first = classes.table.by_id.keys() >= project.classes.table.by_id.keys()
        if changes and first:
            project.save(classes)
        for patch in step.patches:
            mask = self._labels.get(patch.item).copy()
            place = mask[patch.window]
            place[:] = np.frombuffer(zlib.decompress(patch.sides[side]), np.uint8).reshape(
                place.shape
            )
            if self._authors.get(patch.item, [None])[0] != tab:
                self._authors[patch.item] = tab, set()
            self._authors[patch.item][1].add(self._labels.checksums.get(patch.item))
            self._labels.put(patch.item, mask)
        if changes and not first:
            project.save(classes)
        if changes:
            self._labels.forget_blanks()
