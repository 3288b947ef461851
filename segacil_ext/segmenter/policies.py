"""What a step does with an image that the model may know already."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from segacil_ext.data.classes import BACKGROUND
from segacil_ext.errors import about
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

    def whole_mask(self, earlier: Contribution, mask: Tensor, held: frozenset[int]) -> Tensor:
        """What its rows are to be picked from, given its last entry and its new mask."""
        return mask

    def combine(self, earlier: Contribution, marked: Contribution) -> Contribution:
        """What the image is to count as, given its last entry and what it would add if new."""
        return marked

    def is_settled(self, earlier: Contribution, marked: Contribution) -> bool:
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

    def whole_mask(self, earlier: Contribution, mask: Tensor, held: frozenset[int]) -> Tensor:
        return mask if earlier.mask is None else self._on_top(earlier.mask, mask.cpu(), held)

    def combine(self, earlier: Contribution, marked: Contribution) -> Contribution:
        labels = marked.labels
        if marked.picks is None:  # or they come from the `whole_mask`
            labels = self._on_top(earlier.labels, labels, marked.held)
        return replace(marked, labels=labels, held=earlier.held | marked.held)

    def _on_top(self, old: Tensor, new: Tensor, marked: frozenset[int]) -> Tensor:
        held = marked - {BACKGROUND}
        if not torch.equal(old == IGNORED, new == IGNORED):
            raise ValueError(
                "an image comes back with its void pixels changed, so its rows cannot be "
                "relabelled; mark the same pixels void as before"
            )
        # A mask may repeat what is known, unchanged, beside a class that is new to its image.
        repeated = [label for label in sorted(held) if (old == label).any()]
        for label in repeated:
            if len(repeated) == len(held) or not torch.equal(old == label, new == label):
                raise ValueError(
                    f"an image comes back with {self._names[label]!r} marked, but that class was "
                    "already moved or learned there; leave the image or the class out"
                )
        return torch.where(new > BACKGROUND, new, old)


class Replacing(Adding):
    """An image's new mask takes the place of all its earlier ones. Its pseudo-labels stay."""

    needs_ledger = True

    def superseded(self, image: ImageId, copy: int) -> list[Place]:
        places = self.ledger.counting(self.ledger.places(image))
        if self._history.has_gaps(self._head):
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
        """A pixel that is picked for the first time has no pseudo-label to keep. It takes the
        model's present one, if that is of a class which the image had pseudo-labels of."""
        then, plain = (
            earlier.at(marked.picks),
            marked.labels.masked_fill(marked.guessed, BACKGROUND),
        )
        kept = set(earlier.labels[earlier.guessed].unique().tolist()) - set(self._labelled)
        guesses = then.labels.where(then.guessed, BACKGROUND)
        if marked.picks is not None:
            guesses = guesses.where(then.labels != IGNORED, marked.labels)
        stays = torch.isin(guesses, guesses.new_tensor(list(kept))) & (plain == BACKGROUND)
        return replace(marked, labels=guesses.where(stays, plain), guessed=stays)

    def is_settled(self, earlier: Contribution, marked: Contribution) -> bool:
        made = self.combine(earlier, marked)
        pairs = ((getattr(made, n), getattr(earlier, n)) for n in ("labels", "picks", "mask"))
        same = (new is None or (old is not None and new.cpu().equal(old)) for new, old in pairs)
        return made.held == earlier.held and all(same)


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

    def is_settled(self, earlier: Contribution, marked: Contribution) -> bool:
        return False
