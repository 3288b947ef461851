"""Gathers rows from batches of any size into full panels, and adds those up as a `Change`."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from segacil_ext import ops
from segacil_ext.head import memory, triangle
from segacil_ext.head.change import Change
from segacil_ext.head.inputs import IGNORED, as_rows, labelled_rows
from segacil_ext.head.projection import sum_dtype
from segacil_ext.head.sums import Sums, widen
from segacil_ext.ops.blocks import PANEL_ROWS, panel_rows, spans
from segacil_ext.ops.checks import labels_in_range
from segacil_ext.ops.devices import moved

# What a borrowed GPU must have free beside G: room for a panel, and for its owner's next batch.
_GPU_SPARE_BYTES = 2**31


class Panels:
    """A batch waits for a GPU a fixed number of times, to be counted. A panel never does.

    Args:
        projection: W, on the head's device.
        onto: the sums that the change is expected to be applied to. The int8 kernels then
            write the next G as they read this one, and applying it takes no pass of its own.
        spare: where the CPU's get the memory for that.
        also: is given each panel too, with the number of classes. No GPU is borrowed then.
    """

    def __init__(
        self,
        projection: Tensor,
        onto: Sums | None,
        spare: triangle.Spare,
        also: Callable[[Tensor, Tensor, int], None] | None = None,
    ) -> None:
        self.rows = 0
        self.also = also
        self._home = self._projection = projection  # the second is where the adding is done
        self._onto, self._spare = onto, spare
        self._classes = 0
        self._waiting: list[tuple[Tensor, Tensor]] = []
        self._waiting_rows = 0
        self._change: Change | None = None

    @property
    def begun(self) -> bool:
        return self._change is not None

    def add(self, features: Tensor, labels: Tensor) -> None:
        """Takes checked features, and their labels from `grid_labels`."""
        if labels.numel():
            self._classes = max(self._classes, int(labels.max()) + 1)
        if not self.rows and self._may_borrow(features.device):
            self._projection = moved(self._home, features.device)
        device = self._projection.device
        panel = panel_rows(self._projection, device)
        gather = _quantised_rows if self._in_bytes and features.is_cpu else labelled_rows
        for some_features, some_labels in gather(features, labels, panel):
            self._waiting.append((moved(some_features, device), moved(some_labels, device)))
            self._waiting_rows += len(some_labels)
            self.rows += len(some_labels)
            if self._waiting_rows >= panel:
                self._flush(panel)

    def take_few(self, most: int) -> tuple[Tensor, Tensor] | None:
        """In place of `close`: all the rows and their labels, if they are bytes and that few."""
        if not (self._in_bytes and 0 < self.rows <= most) or self.begun:
            return None
        features, labels = (_joined(parts) for parts in zip(*self._waiting, strict=True))
        return (features, labels) if features.dtype == torch.int8 else None

    def close(self) -> Change | None:
        """Adds up the rows that still wait. With no rows at all there is no change."""
        if not self.begun and (self.rows < PANEL_ROWS or self.also):
            self._projection = self._home  # too few rows to be worth fetching a G
        if self._waiting_rows:
            self._flush(self._waiting_rows)
        return self._change and self._change.to(self._home.device)

    @property
    def _in_bytes(self) -> bool:
        return self._projection.is_cpu and self._projection.dtype == torch.int8

    def _may_borrow(self, device: torch.device) -> bool:
        """Whether a head on the CPU can have the features' GPU add up this step."""
        if not self._projection.is_cpu or device.type != "cuda" or self.also:
            return False
        free = memory.available(device)
        return free is not None and free > 8 * self._home.shape[1] ** 2 + _GPU_SPARE_BYTES

    def _flush(self, count: int) -> None:
        projection = self._projection
        features, labels = (_joined(parts) for parts in zip(*self._waiting, strict=True))
        self._waiting = [(features[count:], labels[count:])] if count < len(labels) else []
        self._waiting_rows -= count
        features, labels = (tensor[:count].to(projection.device) for tensor in (features, labels))

        change, start = (self._change, None) if self._change else self._begin()
        if self._classes > len(change.counts):
            cross, counts = (widen(part, self._classes) for part in (change.cross, change.counts))
            change = Change(change.grams, cross, counts, owns_first=True)
        self._change = change
        with labels_in_range():
            ops.accumulate(features, labels, projection, change.grams[0][0], change.cross, start)
            change.counts.index_add_(0, labels, torch.ones_like(labels))
            if self.also:
                self.also(features, labels, self._classes)

    def _begin(self) -> tuple[Change, Tensor | None]:
        """A change with no classes yet, and the matrix that its first panel adds to."""
        projection, onto = self._projection, self._onto
        width, dtype = projection.shape[1], sum_dtype(projection)
        rest = (
            projection.new_zeros(width, 0, dtype=dtype),
            projection.new_zeros(0, dtype=torch.int64),
        )
        zeros = triangle.zeros(width, dtype, projection.device)
        gram = self._spare.take(width) if self._in_bytes else zeros
        # Only integers can have G taken off again exactly, should another step overtake this one.
        if onto and onto.classes and projection is self._home and projection.dtype == torch.int8:
            return Change(((gram, 1), (onto.gram, -1)), *rest), onto.gram
        return Change(((gram, 1),), *rest), None if gram is zeros else zeros


def _joined(parts: tuple[Tensor, ...]) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    with torch.autocast(parts[0].device.type, enabled=False):
        return torch.cat(parts)  # only ever widens


def _quantised_rows(features: Tensor, labels: Tensor, most: int) -> Iterator[tuple[Tensor, Tensor]]:
    """`labelled_rows`, as bytes. The kernel reads a map where it lies, which torch does slowly."""
    labels = labels.cpu()
    labelled = int((labels != IGNORED).count_nonzero())
    if 4 * labelled < labels.numel():  # such as scribbles
        yield from ((ops.quantise(x), y) for x, y in labelled_rows(features, labels, most))
        return
    cells = features.shape[2:].numel()
    for images in spans(len(features), 1 if cells >= most // 8 else max(1, most // max(1, cells))):
        rows, own = as_rows(features[images]), labels[images].flatten()
        for some in spans(len(rows), most):
            levels = ops.quantise(rows[some])
            if labelled == labels.numel():
                yield levels, own[some].clone()
            elif len(kept := (own[some] != IGNORED).nonzero()[:, 0]):
                yield levels.index_select(0, kept), own[some][kept]
