"""What a step does with an image that the model may know already.

A rule says which of the image's entries give way, and what its marks become. It touches no row.
"""

from typing import ClassVar

import numpy as np

from segacil_ext.errors import about, warn
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.entries import Learned
from segacil_ext.learning.history import Place
from segacil_ext.learning.ledger import Ledger
from segacil_ext.raster.raster import Raster


class Rule:
    """The plain one: an image counts once more, whether or not it has come before."""

    needs_ledger: ClassVar[bool] = False
    skips_unchanged: ClassVar[bool] = False  # so that such an image is not even encoded
    trusts_rows: ClassVar[bool] = False  # for which an entry has no hash

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    def superseded(self, raster: Raster, copy: int) -> list[Place]:
        """The entries whose rows this image is to take the place of."""
        return []

    def combine(self, old: Learned, marks: Marks) -> Marks:
        """What the image is to count as, given the last of those and the marks that it brings."""
        return marks


class Revisiting(Rule):
    """An image that comes back keeps its marks, and its new ones go on top of them."""

    needs_ledger = trusts_rows = True

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        if not ledger.has_only_revisits:
            message = (
                "cannot revisit: the model has learned images without revisit, so their pixels' "
                "earlier labels are unknown; use it from the model's first step"
            )
            raise about(ValueError(message), "revisit")

    def superseded(self, raster: Raster, copy: int) -> list[Place]:
        return self.ledger.counting(self.ledger.of_copy(raster, copy))

    def combine(self, old: Learned, marks: Marks) -> Marks:
        was, now = old.marks.on(old.picks.grid), marks.on(old.picks.grid)
        if not np.array_equal(was == IGNORED, now == IGNORED):
            raise ValueError(
                "an image comes back with its void pixels changed, so its rows cannot be "
                "relabelled; mark the same pixels void as before"
            )
        # A mask may repeat what is known, unchanged, beside a class that is new to its image.
        held = marks.held - {BACKGROUND}
        repeated = [label for label in sorted(held) if (was == label).any()]
        for label in repeated:
            if len(repeated) == len(held) or not np.array_equal(was == label, now == label):
                raise ValueError(
                    f"an image comes back with {self.ledger.names[label]!r} marked, but that class "
                    "was already moved or learned there; leave the image or the class out"
                )
        was, now = old.marks.on(marks.size), marks.on(marks.size)
        both, also = np.where(now > BACKGROUND, now, was), old.marks.held | marks.held
        return Marks(both, marks.covers, also=also, is_sketch=old.marks.is_sketch)


class Replacing(Rule):
    """An image's new marks take the place of all its earlier ones."""

    needs_ledger = skips_unchanged = True

    def superseded(self, raster: Raster, copy: int) -> list[Place]:
        places = self.ledger.counting(self.ledger.places(raster))
        if self.ledger.has_gaps:
            if not places:
                raise ValueError(
                    "it is not in the ledger, but may have been learned before there was a ledger "
                    "or without one, so what it added is unknown"
                )
            warn("some of the model's steps kept no ledger; whatever they learned stays as it is")
        return places if copy == 1 else []


class Forgetting(Replacing):
    """For images that come with no marks, each of which the model must know."""

    def superseded(self, raster: Raster, copy: int) -> list[Place]:
        places = super().superseded(raster, copy)
        if not places and copy == 1:
            raise ValueError(
                "the model has not learned this image, or has forgotten it already; an image that "
                "was scaled or saved again as a JPEG is another image"
            )
        return places
