"""The prediction of the image that is in view, which is made a part at a time."""

import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segacil_ext.labels.classes import VOID
from segacil_ext.paint import shapes
from segacil_ext.paint.item import Item
from segacil_ext.paint.messages import Accept
from segacil_ext.paint.pictures import under_tile
from segacil_ext.raster.windows import Window, overlap, size_of, within


class Count(NamedTuple):
    """Of the objects in a window."""

    window: Window
    learning: int
    stamp: int
    classes: Counter[int]


class Overlay:
    def __init__(self, item: Item, parts: Sequence[Window]) -> None:
        self.item, self.parts = item, parts
        self.size = size = parts[-1][0].stop, parts[-1][1].stop
        self.mask, self.confidence = np.full(size, VOID, np.uint8), np.full(size, 255, np.uint8)
        # A relief's heights, and a byte of each object's number. Both take memory only if used.
        self.heights, self._objects = np.zeros(size, np.uint8), np.zeros(size, np.uint8)
        self.count: Count | None = None
        # Twice the stamp of the learning that each part shows, and one more once it is in full.
        self._stamps = [0] * len(parts)
        self._writing = threading.Lock()

    def next_part(
        self, seen: Window, learning: int, focus: tuple[float, float] | None
    ) -> tuple[int, bool] | None:
        """Of those that are seen and are not current, and whether it has been sketched. Sketches
        come first, and of those the nearest to `focus`."""
        x, y = focus or ((span.start + span.stop) / 2 for span in seen[::-1])
        wanting = [
            (
                stamp == 2 * learning,
                math.hypot(c.start + c.stop - 2 * x, r.start + r.stop - 2 * y),
                n,
            )
            for n, (r, c), stamp in self._meeting(seen)
            if stamp != 2 * learning + 1
        ]
        if not wanting:
            return None
        sketched, _, index = min(wanting)
        return index, sketched

    def put(
        self, index: int, mask: ArrayLike, confidence: ArrayLike, learning: int, *, in_full: bool
    ) -> None:
        with self._writing:
            self.mask[self.parts[index]], self.confidence[self.parts[index]] = mask, confidence
            self._stamps[index] = 2 * learning + in_full

    def put_objects(self, count: Count, numbers: NDArray[np.int32]) -> None:
        if self.count:
            self._objects[self.count.window] = 0
        self._objects[count.window] = np.where(numbers, numbers % 255 + 1, 0)
        self.count = count

    def accepted(self, edit: Accept, label: int, learning: int) -> shapes.Shape:
        """Within the parts that are current, and that the page has shown as they are now."""
        seen = shapes.window_of(edit.box, self.size)
        x, y = (
            math.floor(at) - span.start for at, span in zip(edit.point, seen[::-1], strict=True)
        )
        predicted = np.full(size_of(seen), VOID, np.uint8)
        with self._writing:
            for _, part, stamp in self._meeting(seen):
                if stamp == 2 * learning + 1 and _described(part, stamp) in edit.parts:
                    own = overlap(part, seen)
                    predicted[within(own, seen)] = self.mask[own]
            confidence = self.confidence[seen].copy()
        is_seen = 0 <= y < len(predicted) and 0 <= x < predicted.shape[1]
        if not is_seen or predicted[y, x] != label:
            raise ValueError("the prediction there is being brought up to date; click again")
        window, inside = shapes.accepted(predicted == label, confidence, x, y)
        down, across = (
            slice(own.start + span.start, own.stop + span.start)
            for own, span in zip(window, seen, strict=True)
        )
        return shapes.Shape((down, across), inside)

    def describe(self) -> dict[str, Any]:
        pairs, count = zip(self.parts, self._stamps, strict=True), self.count
        return {
            "image": self.item.id,
            "parts": [_described(part, stamp) for part, stamp in pairs if stamp],
            "objects": count
            and {
                "stamp": count.stamp,
                "whole": size_of(count.window) == self.size,
                "counts": count.classes,
            },
        }

    def tile(self, level: int, x: int, y: int) -> bytes:
        """The classes, then the confidence, and then the objects."""
        planes = (
            under_tile(own, level, x, y) for own in (self.mask, self.confidence, self._objects)
        )
        return b"".join(plane[:: 2**level, :: 2**level].tobytes() for plane in planes)

    def _meeting(self, seen: Window) -> Iterator[tuple[int, Window, int]]:
        for index, (part, stamp) in enumerate(zip(self.parts, self._stamps, strict=True)):
            if all(size_of(overlap(part, seen))):
                yield index, part, stamp


def _described(part: Window, stamp: int) -> tuple[int, ...]:
    rows, columns = part
    return columns.start, rows.start, columns.stop, rows.stop, stamp


def labels_tile(mask: NDArray[np.uint8], level: int, x: int, y: int) -> bytes:
    """VOID is the highest value, so the least of each square keeps even the thinnest stroke."""
    part = under_tile(mask, level, x, y)
    for _ in range(level):
        part = np.pad(part, [(0, side % 2) for side in part.shape], constant_values=VOID)
        part = np.minimum(part[::2], part[1::2])
        part = np.minimum(part[:, ::2], part[:, 1::2])
    return part.tobytes()
