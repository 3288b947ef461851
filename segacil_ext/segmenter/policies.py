"""What a step does with an image that the model may know already."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from segacil_ext.data.classes import BACKGROUND
from segacil_ext.errors import about
from segacil_ext.features.cells import on_grid
from segacil_ext.head.base import Head
from segacil_ext.head.inputs import IGNORED
from segacil_ext.segmenter.history import History, Place
from segacil_ext.segmenter.ledger import Contribution, ImageId, Ledger


class Adding:
    """The plain step: an image counts once more, whether or not it has come before."""

    needs_ledger: ClassVar[bool] = False
    guesses: ClassVar[bool] = True  # whether a new image may get pseudo-labels
    learns: ClassVar[bool] = True  # or only takes out

    def __init__(
        self, head: Head, history: History, names: list[str], labelled: Collection[int]
    ) -> None:
        """The masks mark every pixel of the `labelled` classes."""
        if self.needs_ledger:
            head.exact()
        self.ledger = Ledger(history, names)
        self._head, self._history, self._names, self._labelled = head, history, names, labelled

    def superseded(self, image: ImageId, copy: int) -> list[Place]:
        """The entries whose rows this image is to take the place of."""
        return []

    def combine(self, earlier: Contribution, marked: Contribution) -> Contribution:
        """What the image is to count as, given its last entry and its new mask."""
        return marked

    def is_settled(self, earlier: Contribution, mask: Tensor, held: frozenset[int]) -> bool:
        """Whether its one entry would stay as it is, so that it need not even be encoded."""
        return False


class Revisiting(Adding):
    """An image that comes back keeps its labels, and its new marks go on top of them."""

    needs_ledger, guesses = True, False

    def __init__(
        self, head: Head, history: History, names: list[str], labelled: Collection[int]
    ) -> None:
        super().__init__(head, history, names, labelled)
        plain = any(step.images and not step.revisit for step in history.steps)
        if plain or not history.accounts_for(head):
            message = (
                "cannot revisit: the model has learned images without revisit, so their pixels' "
                "earlier labels are unknown; use it from the model's first step"
            )
            raise about(ValueError(message), "revisit")

    def superseded(self, image: ImageId, copy: int) -> list[Place]:
        return self.ledger.counting(self.ledger.of_copy(image, copy))

    def combine(self, earlier: Contribution, marked: Contribution) -> Contribution:
        old, new, held = earlier.labels, marked.labels, marked.held - {BACKGROUND}
        if not torch.equal(old == IGNORED, new == IGNORED):
            raise ValueError(
                "an image comes back with its void pixels changed, so its rows cannot be "
                "relabelled; mark the same pixels void as before"
            )
        # A mask may repeat what is known, unchanged, beside a class that is new to its image.
        repeated = sorted(held & set(old.unique().tolist()))
        for label in repeated:
            if len(repeated) == len(held) or not torch.equal(old == label, new == label):
                raise ValueError(
                    f"an image comes back with {self._names[label]!r} marked, but that class was "
                    "already moved or learned there; leave the image or the class out"
                )
        labels = torch.where(new > BACKGROUND, new, old)
        return replace(marked, labels=labels, held=earlier.held | marked.held)


class Replacing(Adding):
    """An image's new mask takes the place of all its earlier ones. Its pseudo-labels stay."""

    needs_ledger = True

    def superseded(self, image: ImageId, copy: int) -> list[Place]:
        places = self.ledger.counting(self.ledger.places(image))
        if self._has_gaps():
            if not places:
                raise ValueError(
                    "it is not in the ledger, but may have been learned before there was a ledger "
                    "or without one, so what it added is unknown"
                )
            warnings.warn(
                "some of the model's steps kept no ledger; whatever they learned stays as it is",
                stacklevel=1,
            )
        return places if copy == 1 else []

    def combine(self, earlier: Contribution, marked: Contribution) -> Contribution:
        listed = torch.isin(earlier.labels, torch.tensor(list(self._labelled), dtype=torch.int64))
        stays = earlier.guessed & ~listed & (marked.labels == BACKGROUND)
        labels = torch.where(stays, earlier.labels, marked.labels)
        return replace(marked, labels=labels, guessed=stays)

    def is_settled(self, earlier: Contribution, mask: Tensor, held: frozenset[int]) -> bool:
        marked = replace(earlier, labels=on_grid(mask, earlier.grid).flatten())
        return held == earlier.held and self.combine(earlier, marked).labels.equal(earlier.labels)

    def _has_gaps(self) -> bool:
        unkept = any(step.images and step.keeping == "none" for step in self._history.steps)
        return unkept or not self._history.accounts_for(self._head)


class Forgetting(Replacing):
    """An image is replaced by nothing."""

    guesses = learns = False

    def superseded(self, image: ImageId, copy: int) -> list[Place]:
        places = super().superseded(image, copy)
        if not places and copy == 1:
            raise ValueError(
                "the model has not learned this image, or has forgotten it already; an image that "
                "was scaled or saved again as a JPEG is another image"
            )
        return places

    def is_settled(self, earlier: Contribution, mask: Tensor, held: frozenset[int]) -> bool:
        return False
