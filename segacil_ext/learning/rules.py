"""What a step does with an image that the model may know already.

A rule says whether the image's entries give way, and what its marks become. It touches no row.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import ClassVar

import numpy as np

from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.labels.marks import Ids, Marks
from segacil_ext.raster.packed import kept


class Rule:
    """The paper's: an image counts once more, whether or not it has come before."""

    needs_ledger: ClassVar[bool] = False  # and the image's entries there give way
    needs_all_of_it: ClassVar[bool] = False  # so an image that it may have missed is refused
    keeps_repeats: ClassVar[bool] = False  # of an image whose marks stay as they are

    @staticmethod
    def combine(old: Sequence[Marks], new: Marks | None) -> Marks | None:
        """What the image is to count as, given those entries' marks and any that it brings."""
        return new


class Updating(Rule):
    """New marks replace the classes that they cover, and the image keeps the rest."""

    needs_ledger = keeps_repeats = True

    @staticmethod
    def combine(old: Sequence[Marks], new: Marks | None) -> Marks | None:
        brought = [new if new.covers else new.covering(new.shown)] if new else []
        return reduce(laid_over, [*old, *brought]) if old or new else None


class Uniting(Updating):
    """For images that bring no marks, and that merged models have each learned."""

    keeps_repeats = False


class Replacing(Rule):
    """An image's new marks take the place of all its earlier ones. With none, it is forgotten."""

    needs_ledger = needs_all_of_it = True


def laid_over(old: Marks, new: Marks) -> Marks:
    """Where one has background and the other no label, the new marks decide. Among strokes, no
    label says nothing, so the background stands. In a full mask, background says only that its own
    classes are absent, so the pixel stays unlabelled."""
    is_mend = old.shown - {BACKGROUND} <= new.covers <= old.covers
    if new.covers >= old.covers or (is_mend and not (old.is_sparse or new.is_sparse)):
        return new.covering(old.covers)
    ids = kept(old.ids.map(partial(_over, new), new.ids))
    is_sketch = old.is_sketch or new.is_sketch
    unseen = (old.held - new.covers) | new.held if is_sketch else ()
    made = Marks(ids, old.covers | new.covers, also=unseen, is_sketch=is_sketch)
    if not (old.objects and new.objects):
        return made
    return made.with_objects(
        new.objects.map(lambda a, b: np.where(a, 2 * a - 1, 2 * b), old.objects)
    )


def _over(new: Marks, was: Ids, now: Ids) -> Ids:
    if new.is_sparse:
        is_background = (was == BACKGROUND) | (now == BACKGROUND)
    else:
        is_background = (was != IGNORED) & (now == BACKGROUND)
    ids = np.where(is_background, np.int16(BACKGROUND), np.int16(IGNORED))
    np.copyto(ids, was, where=(was > BACKGROUND) & ~np.isin(was, list(new.covers)))
    np.copyto(ids, now, where=now > BACKGROUND)
    return ids
