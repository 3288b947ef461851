"""What the starting model, if there is one, has to say of an image's first mask."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.labels.dataset import Dataset
from segacil_ext.labels.dataset import Labels as Mask
from segacil_ext.paint.item import Item
from segacil_ext.paint.masks import counted, renumbered
from segacil_ext.paint.pictures import Pictures
from segacil_ext.paint.project import Project
from segacil_ext.raster.intake import as_tensor

if TYPE_CHECKING:
    from segacil_ext.segmenter import Segmenter


class Origin:
    def __init__(
        self,
        project: Project,
        pictures: Pictures,
        start: "Segmenter | None",
        brought: Dataset | None,
    ) -> None:
        self._project, self._pictures = project, pictures
        self._start, self._brought = start, brought
        self.identity = "".join(step.id for step in start.history.steps[-1:]) if start else ""

    def blank(self, item: Item) -> Mask:
        """Labels take the place of what the starting model has learned, so they start as that."""
        image = self._pictures.get(item)
        if self._start:
            from segacil_ext.segmenter.known_masks import learned_mask

            if (learned := learned_mask(self._start, as_tensor(image))) is not None:
                return renumbered(learned, self._project.classes.inherited)
        return np.full(image.shape[:2], VOID, np.uint8)

    def completed(self, item: Item, theirs: Mask) -> Mask:
        """As in `learn`, the user's masks say nothing of a class that none of them marks."""
        classes = self._project.classes
        if not (self._start and len(self._start.head.counts) and self._brought):
            return theirs
        from segacil_ext.segmenter.known_masks import believed_mask

        covered = {BACKGROUND, *(classes.brought[name] for name in self._marked)}
        if not (others := [n for n, own in enumerate(classes.inherited) if own not in covered]):
            return theirs
        believed = believed_mask(self._start, as_tensor(self._pictures.read(item)))
        is_open = (theirs == BACKGROUND) & np.isin(believed, others)
        return np.where(is_open, renumbered(believed, classes.inherited), theirs)

    @cached_property
    def _marked(self) -> list[str]:
        """Empty masks are counter-examples of every class that is listed."""
        assert self._brought
        names = self._brought.classes.names
        unseen = set(range(1, len(names)))
        for sample in self._brought.samples:
            if unseen:
                unseen -= counted(sample.stored()[1]).keys()
        return [name for n, name in enumerate(names) if n and n not in unseen] or names
