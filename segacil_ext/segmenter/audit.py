"""Holds what a step has learned against the folder that it was given."""

import warnings
from collections.abc import Collection, Sequence

from segacil_ext.errors import about
from segacil_ext.features import Rows
from segacil_ext.features.advice import GridFit
from segacil_ext.features.cells import Cells
from segacil_ext.segmenter.lesson import Lesson
from segacil_ext.segmenter.visit import Visit
from segacil_ext.team import Team


class Audit:
    """`marked` are the classes that have pixels in the folder."""

    def __init__(self, names: Sequence[str], marked: Collection[int], *, of_cells: bool) -> None:
        self._names, self._marked, self._of_cells = names, marked, of_cells
        self._fit = GridFit()

    def see(self, visits: Sequence[Visit], rows: Rows) -> None:
        for index, visit in enumerate(visits if self._of_cells else ()):
            seen = rows.seen[index].shape if isinstance(rows, Cells) else None
            self._fit.add(
                visit.example.mask, rows.grids[index], (seen[1], seen[2]) if seen else None
            )

    def conclude(self, lesson: Lesson, team: Team) -> None:
        """Before the step takes effect."""
        for warning in GridFit.pooled(team.share(self._fit)).advice(self._names):
            warnings.warn(warning, stacklevel=1)
        if lost := [repr(self._names[c]) for c in sorted(self._marked) if not lesson.has_rows(c)]:
            message = (
                f"nothing would be learned of {', '.join(lost)}, since no marked pixel lies at "
                "the centre of a cell; start a model with pixel features, or mark more"
            )
            raise about(ValueError(message), "pixels")
