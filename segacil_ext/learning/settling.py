"""What follows from any change to what a model has learned: a step, a merge or a subtraction."""

from collections.abc import Sequence
from dataclasses import replace

from segacil_ext.head.analytic import exact
from segacil_ext.head.base import Head
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.learning import backfill
from segacil_ext.learning.history import History


class Standing:
    """Of a model before the change, which may add classes and must not renumber any."""

    def __init__(self, head: Head, history: History, names: Sequence[str]) -> None:
        self._images, self._needed_range = history.images_of(names), history.needs_range()
        self._steps = {step.id for step in history.steps}
        has_learned = head.has_sums and len(head.counts)  # or else the head may yet be made again
        self._presumed = (
            backfill.presumed(history, names, exact(head).sums) if has_learned else None
        )

    def emptied(self, history: History, names: Sequence[str]) -> list[int]:
        """The classes that have lost their last marks."""
        pairs = enumerate(zip(self._images, history.images_of(names), strict=False))
        return [label for label, (was, now) in pairs if label != BACKGROUND and was > 0 >= now]

    def frees_range(self, history: History) -> bool:
        return self._needed_range and not history.needs_range()

    def settle(self, head: Head, history: History, names: Sequence[str]) -> None:
        """The head gets the soft labels that the history now has. An emptied class's pseudo-labels
        and soft labels become background, as its masks had them."""
        if not head.has_sums:
            return
        head = exact(head)
        presumed = backfill.presumed(history, names, head.sums)
        head.presume(presumed + -self._presumed if self._presumed else presumed)
        guessed = {label for label, count in enumerate(head.counts.tolist()) if count}
        guessed |= {label for _, label in history.backfills(names)}
        if orphans := guessed.intersection(self.emptied(history, names)):
            head.renumber(
                [BACKGROUND if label in orphans else label for label in range(len(names))]
            )
            history.rename({names[label]: None for label in orphans})
            history.steps = [
                s if s.id in self._steps else replace(s, is_final=True) for s in history.steps
            ]
            history.seal(head)
