"""What a folder is to teach a model: which classes, and by which rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from segacil_ext.errors import about, warn
from segacil_ext.labels.classes import BACKGROUND, check_limit, is_background
from segacil_ext.labels.folder import Folder
from segacil_ext.labels.matching import Former, match_folder
from segacil_ext.labels.table import ClassTable
from segacil_ext.learning.notices import quoted


@dataclass(frozen=True)
class Syllabus:
    table: ClassTable  # the model's, with the folder's classes
    ids: list[int]  # in it, of those
    marked: frozenset[int]
    covers: frozenset[int]  # the classes that its masks speak for
    late: frozenset[int]  # those that are marked, and that the model has no rows of

    @classmethod
    def of(cls, folder: Folder, table: ClassTable, former: Former, counts: Sequence[int]) -> Self:
        """For a model with that many rows of each class."""
        survey, known = folder.survey(), {label for label, rows in enumerate(counts) if rows}
        if (
            not counts
            and table.names == ["background"]
            and not is_background(survey.dataset.classes.names[0])
        ):
            table = ClassTable()  # it was only the default
        table, ids, notes = match_folder(table, former, survey)
        check_limit(table)
        listed = frozenset(ids) - {BACKGROUND}
        marked = listed & {own for label, own in enumerate(ids) if survey.pixels(label)}
        covers = listed if survey.painted or not marked else marked
        if (
            survey.dataset.classes.voids_0
            and not known
            and len(marked) == 1
            and not survey.pixels(BACKGROUND)
        ):
            message = (
                f"only {table.names[min(marked)]!r} is labelled, since the masks declare 0 as no "
                "data, so there is nothing to tell it from; if 0 is the background, say so"
            )
            raise about(ValueError(message), "outside")
        if not listed & known:
            survey.require_objects()
        elif not marked:
            absent = quoted(table.names[label] for label in sorted(listed & known))
            notes.append(f"No object is marked, so these are counter-examples of {absent}")
        if unmarked := [table.names[label] for label in sorted(listed & known - covers)]:
            notes.append(
                f"No mask marks {quoted(unmarked)}, which is therefore taken as unlisted: known "
                "images keep it, and the model finds it in new ones"
            )
        for note in notes:
            folder.progress.note(note)
        return cls(table, ids, marked, covers, marked - known)

    def check_emptied(self, labels: Sequence[int], *, replacing: bool) -> None:
        """Of classes that the step has left with no marks. The user has asked for that only by
        marking over them, or by replacing masks under a list that has them and nothing new."""
        if not labels:
            return
        names = quoted(self.table.names[label] for label in labels)
        if replacing and (self.late or not set(labels) <= set(self.ids)):
            message = (
                f"these masks do not mark {names}, so replacing the old ones would leave nothing "
                "of that; learn them without replacing, which keeps the other classes"
            )
            raise about(ValueError(message), "replace")
        if not (replacing or self.marked):
            message = f"these empty masks would wipe out {names}; if so meant, replace the old ones"
            raise about(ValueError(message), "replace")
        warn(f"no marks of {names} are left, so the model no longer predicts that")
