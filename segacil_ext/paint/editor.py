"""Carries out the page's edits, and can undo each."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from segacil_ext.labels.classes import VOID
from segacil_ext.labels.dataset import Labels as Mask
from segacil_ext.paint import messages, shapes
from segacil_ext.paint.catalogue import Item
from segacil_ext.paint.classes import Classes
from segacil_ext.paint.labels import Labels
from segacil_ext.paint.project import Project
from segacil_ext.raster.windows import Window

_UNDO_STEPS, _UNDO_BYTES = 1000, 2**27
_REMEMBERED_KEYS = 4096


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
    patches: list[_Patch]
    classes: tuple[Classes, Classes]

    @property
    def nbytes(self) -> int:
        return sum(len(side) for patch in self.patches for side in patch.sides)


class Editor:
    """For one thread at a time. An edit is on the disk when `apply` returns.

    Args:
        item: gives the image that has an id.
        labelled: gives every image that has a mask, once all those have been read.
        predicted: gives an image's latest prediction, which is VOID where there is none.
    """

    def __init__(
        self,
        project: Project,
        labels: Labels,
        item: Callable[[int], Item],
        labelled: Callable[[], Iterable[Item]],
        predicted: Callable[[Item], Mask],
    ) -> None:
        self._project, self._labels = project, labels
        self._item, self._labelled, self._predicted = item, labelled, predicted
        self._keys: deque[str] = deque(maxlen=_REMEMBERED_KEYS)
        self.done: deque[_Step] = deque(maxlen=_UNDO_STEPS)
        self.undone: deque[_Step] = deque()

    def apply(self, edit: messages.Edit) -> tuple[Item, Window] | None:
        """Returns what has changed, if that is a part of one image."""
        if edit.key in self._keys:
            return None
        step = self._travel(edit.kind) if isinstance(edit, messages.Travel) else self._do(edit)
        self._keys.append(edit.key)
        patches = step.patches if step and step.classes[0] is step.classes[1] else []
        return (patches[0].item, patches[0].window) if patches else None

    def _do(self, edit: messages.Edit) -> _Step | None:
        before = self._project.classes
        patches, after = self._plan(edit, before)
        if not patches and after == before:
            return None
        self._take(step := _Step(patches, (before, after)), 1)
        self.done.append(step)
        self.undone.clear()
        while len(self.done) > 1 and sum(step.nbytes for step in self.done) > _UNDO_BYTES:
            self.done.popleft()
        return step

    def _travel(self, kind: str) -> _Step | None:
        source, target = (self.done, self.undone) if kind == "undo" else (self.undone, self.done)
        if not source:
            return None
        self._take(source[-1], int(kind == "redo"))
        target.append(source.pop())
        return target[-1]

    def _plan(self, edit: messages.Edit, classes: Classes) -> tuple[list[_Patch], Classes]:
        match edit:
            case messages.AddClass():
                return [], classes.added(edit.name)[0]
            case messages.ChangeClass():
                name, colour = classes.require(edit.label)
                red, green, blue = bytes.fromhex(edit.colour[1:]) if edit.colour else colour
                name = name if edit.name is None else edit.name
                return [], classes.with_class(edit.label, name, (red, green, blue))
            case messages.JoinClass():
                joined = classes.joined(edit.label, edit.target)
                holders = [i for i in self._labelled() if edit.label in self._labels.pixels[i]]
                return [self._joining(item, edit.label, edit.target) for item in holders], joined
        assert not isinstance(edit, messages.Travel)
        if edit.label != VOID:
            classes.require(edit.label)
        mask = self._labels.get(item := self._item(edit.image))
        window, inside = self._shape(edit, item, mask)
        before = mask[window]
        after = np.where(inside, np.uint8(edit.label), before)
        return [_Patch.of(item, window, before, after)] * bool((after != before).any()), classes

    def _shape(
        self, edit: messages.Stroke | messages.Polygon | messages.Accept, item: Item, mask: Mask
    ) -> shapes.Shape:
        if isinstance(edit, messages.Stroke):
            return shapes.stroke(edit.points, edit.size, mask.shape)
        if isinstance(edit, messages.Polygon):
            return shapes.polygon(edit.points, mask.shape)
        (x, y), predicted = map(int, edit.point), self._predicted(item)
        if edit.label == VOID or not (0 <= y < len(mask) and 0 <= x < mask.shape[1]):
            raise ValueError("there is no predicted region there")
        if predicted[y, x] != edit.label:
            raise ValueError("the prediction has just changed there; click again")
        window, inside = shapes.region(predicted == edit.label, x, y)
        return shapes.Shape(window, inside & (mask[window] == VOID))  # strokes stay

    def _joining(self, item: Item, label: int, target: int) -> _Patch:
        mask = self._labels.get(item)
        joined = np.where(mask == label, np.uint8(target), mask)
        return _Patch.of(item, (slice(None), slice(None)), mask, joined)

    def _take(self, step: _Step, side: int) -> None:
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
            self._labels.put(patch.item, mask)
        if changes and not first:
            project.save(classes)
        if changes:
            self._labels.forget_blanks()
