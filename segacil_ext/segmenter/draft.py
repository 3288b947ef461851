"""`Draft`: what a model would be, had it learned masks that are still being drawn.

Each image remembers the labels that its rows are in the sums with. A new mask moves only the rows
that differ, so a stroke costs the same however much has been drawn before it.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import asdict

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from segacil_ext.data.classes import BACKGROUND, VOID
from segacil_ext.features.tiled import Block, Tiled
from segacil_ext.head.base import require_classes
from segacil_ext.head.inputs import IGNORED
from segacil_ext.ops.blocks import PANEL_ROWS, spans
from segacil_ext.progress import give_way
from segacil_ext.recent import Recent
from segacil_ext.segmenter.decoder import Decoder
from segacil_ext.segmenter.history import History
from segacil_ext.segmenter.inputs import AnyImage, check_image
from segacil_ext.segmenter.ledger import ImageId, Ledger
from segacil_ext.segmenter.model import Segmenter
from segacil_ext.segmenter.surface import Surface, surface_of
from segacil_ext.settings import integer

_OPEN_IMAGES = 2  # the one in view, and one that is being learned behind it

# Up to this width a fresh solve takes a moment. Beyond it, few rows go in by Woodbury.
_QUICK_WIDTH, _WIDTH_PER_ROW = 4096, 9

_GLIMPSED_ROWS, _GLIMPSED_PARTS = 128, 4


class Draft:
    """Follows masks as they change. `model` itself stays as it is.

    The draft's `head` always has the sums that the model would have after learning the present
    masks, with no pseudo-labels. An image that the model knows takes its new mask in place of the
    old, unless some step of the model kept no ledger. Two threads may label two images at once.

    Args:
        memory: the bytes of features that are kept, so that predicting again is quick.
    """

    def __init__(self, model: Segmenter, memory: int = 2**28) -> None:
        self.head = copy(model.head.exact())  # its tensors are replaced, and never written to
        self._model, self._settings = _twin(model), model.checked_settings()
        self._replaces = not model.history.has_gaps(model.head)
        self._blocks = Recent[Block](integer("memory", memory, 0, 2**63), lambda b: b.nbytes)
        self._surfaces = Recent[Surface](_OPEN_IMAGES, lambda _: 1)
        self._marked = Counter(_images_of(self._model))  # the images that have each class
        self._taken_out: set[bytes] = set()
        self._counting = threading.Lock()

    def open(self, image: AnyImage | Callable[[], AnyImage]) -> "DraftImage":
        """Takes what `Segmenter.predict` takes. A path, or a function that gives the image, is
        read only when it is needed, and is not held in memory."""
        read = image if callable(image) else lambda: image
        return DraftImage(self, lambda: check_image(read(), self._model.intake))

    def glimpse(self, image: Tensor) -> Tensor:
        """A few of an image's rows, for `doubt`. Another thread may call it."""
        featuriser, random = self._model.featuriser, torch.Generator().manual_seed(0)
        if not isinstance(featuriser, Tiled):
            rows = featuriser.rows([image], [None]).values
            return rows[torch.randperm(len(rows), generator=random)[:_GLIMPSED_ROWS]].cpu()
        parts, picks = featuriser.scene(image).parts(), []
        chosen = torch.randperm(len(parts), generator=random)[:_GLIMPSED_PARTS].tolist()
        for part in (parts[n] for n in chosen):
            count = (_GLIMPSED_ROWS // len(chosen),)
            down, across = (torch.randint(s.start, s.stop, count, generator=random) for s in part)
            picks.append(down * image.shape[2] + across)
        return featuriser.rows([image], [torch.cat(picks)]).values.cpu()

    def doubt(self, glimpses: list[Tensor]) -> list[float]:
        """For each, the mean chance that a pixel is not of its predicted class."""
        decoder = self.decoder()
        scores = (decoder.row_scores(rows) * decoder.sharpness for rows in glimpses)
        return [1 - float(own.softmax(1).amax(1).mean()) for own in scores]

    def decoder(self) -> Decoder:
        """For the head as it is now, whatever it goes on to learn."""
        require_classes((head := copy(self.head)).counts)
        model, classes = self._model, len(head.counts)
        images = [self._marked[label] for label in range(classes)]
        return Decoder(model.featuriser, head, images, self._settings)

    def _take_out(self, image: Tensor) -> None:
        """What the model has learned from this image, if anything."""
        ledger = Ledger(self._model.history, self._model.class_names)
        if not (self._replaces and ledger.counting(ledger.places(known := ImageId(image)))):
            return
        before, twin = self._model.head.exact().learned(), _twin(self._model)
        twin.forget(image)
        with self._counting:
            if known.content not in self._taken_out:  # by a copy of the image
                self.head.apply_change(twin.head.exact().learned() + -before, "")
                self._taken_out.add(known.content)
                self._marked.update(_images_of(twin))
                self._marked.subtract(_images_of(self._model))

    def _relabel(self, rows: Tensor, old: Tensor, new: Tensor) -> None:
        head = self.head
        few = head.width > max(_QUICK_WIDTH, _WIDTH_PER_ROW * len(rows))
        with head.step("woodbury" if few and (new != IGNORED).all() else "gram") as step:
            for some in spans(len(rows), PANEL_ROWS):
                give_way()
                step.relabel(head.canonical(head.checked(rows[some])), old[some], new[some])


class DraftImage:
    """From `Draft.open`."""

    def __init__(self, draft: Draft, read: Callable[[], Tensor]) -> None:
        self._draft, self._read = draft, read
        self._numbers = self._labels = torch.zeros(0, dtype=torch.int64)  # as the sums have them
        self._held: set[int] = set()

    def label(self, mask: Tensor) -> None:
        """Takes this (H, W) uint8 mask in place of the last. 255 is unlabelled."""
        for _ in self.labelling(mask):
            pass

    def predict(self) -> Tensor:
        """The (H, W) class ids."""
        mask, decoder = torch.empty(self._size(), dtype=torch.int64), self._draft.decoder()
        for index, part in enumerate(self.surface.parts):
            mask[part] = self.surface.predict(index, decoder).mask
        return mask

    def release(self) -> None:
        """Lets go of its features, which are computed again if they are needed."""
        self.surface.release()
        self._draft._surfaces.discard(self)

    def labelling(self, mask: Tensor) -> Iterator[None]:
        """`label`, with a pause before each further part. It may be given up at any pause."""
        if not isinstance(mask, Tensor) or mask.dtype != torch.uint8:
            raise TypeError("a mask must be a uint8 tensor, in which 255 is unlabelled")
        if mask.shape != self._size():
            raise ValueError(f"the mask must have shape {self._size()}, not {tuple(mask.shape)}")
        draft, mask = self._draft, mask.cpu()
        numbers, labels = self.surface.labelled(mask.short().masked_fill_(mask == VOID, IGNORED))
        if not self._held and draft._model.history.steps:
            draft._take_out(self._read())
        held = {BACKGROUND, *torch.bincount(mask.flatten())[:VOID].nonzero()[:, 0].tolist()}
        with draft._counting:
            draft._marked.subtract(self._held)
            draft._marked.update(held)
        self._held = held

        kept = self._labels != IGNORED
        old, new = _aligned((self._numbers[kept], self._labels[kept]), (numbers, labels))
        self._numbers, self._labels = old
        changed = (self._labels != new[1]).nonzero()[:, 0]
        for part in range(len(self.surface.parts)):
            surface = self.surface
            if len(own := changed[surface.within(part, self._numbers[changed])]):
                rows = surface.rows(part, self._numbers[own])
                draft._relabel(rows, self._labels[own], new[1][own])
                self._labels[own] = new[1][own]
                if not self._labels.equal(new[1]):
                    yield

    @property
    def surface(self) -> Surface:
        draft, model = self._draft, self._draft._model
        own = model.featuriser, draft._blocks, self
        return draft._surfaces.get(
            self, lambda: surface_of(self._read(), *own, refine=model.refine)
        )

    def _size(self) -> tuple[int, int]:
        down, across = self.surface.parts[-1]
        return down.stop, across.stop


def learned_mask(model: Segmenter, image: Tensor) -> Tensor | None:
    """The labels that a draft would replace. Of a full mask, a pixel model keeps only a sample."""
    if model.history.has_gaps(model.head):
        return None
    ledger, known = Ledger(model.history, model.class_names), ImageId(image)
    mask, size = None, image.shape[1:]
    for place in ledger.counting(ledger.places(known)):
        with suppress(ValueError):  # learning it says what is wrong
            entry = ledger.open(known, place)
            own = torch.full(size, VOID, dtype=torch.uint8)
            labels = entry.labels.where(entry.labels != IGNORED, VOID).byte()
            if entry.picks is not None:
                own.view(-1)[entry.picks] = labels
            elif entry.grid:
                own = interpolate(labels.view(1, 1, *entry.grid), size, mode="nearest-exact")[0, 0]
            yields = (own == VOID) | (own == BACKGROUND)  # a later step may mark only its class
            mask = own if mask is None else mask.where(yields & (mask != VOID), own)
    return mask


def _aligned(*sides: tuple[Tensor, Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Each side's (numbers, labels) over the numbers of all. A row that it lacks is IGNORED."""
    every = torch.cat([numbers for numbers, _ in sides]).unique()
    blank = torch.full_like(every, IGNORED)
    return [(every, blank.index_copy(0, torch.searchsorted(every, n), own)) for n, own in sides]


def _images_of(model: Segmenter) -> dict[int, int]:
    return dict(enumerate(model.history.images_of(model.class_names)))


def _twin(model: Segmenter) -> Segmenter:
    """With the same encoder, but a head and a history that may go their own way."""
    settings = asdict(model.checked_settings())
    twin = Segmenter(model.encoder, copy(model.head), model.class_names, **settings)
    twin.preprocessing, twin.intake, twin.cache = model.preprocessing, model.intake, model.cache
    twin.history = History(model.history.steps)
    return twin
