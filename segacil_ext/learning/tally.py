"""What a step has done to its images, on one worker or on all."""

from collections import Counter
from dataclasses import dataclass, field

from segacil_ext.features.advice import GridFit
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.entries import Entry
from segacil_ext.learning.history import Place


@dataclass
class Tally:
    # The images that it was given.
    new: int = 0
    changed: int = 0
    unchanged: int = 0
    united: int = 0  # which had counted more than once
    sketched: int = 0  # which keep only a sample of their earlier marks
    sources: Counter[str] = field(default_factory=Counter)  # the known ones of each
    unknown: list[tuple[str, str]] = field(default_factory=list)  # each one's source and name

    # As in `StepRecord`.
    images: int = 0
    removed_images: int = 0
    marked: Counter[frozenset[int]] = field(default_factory=Counter)
    apart: Counter[frozenset[int]] = field(default_factory=Counter)
    entries: list[Entry | None] = field(default_factory=list)
    removed: list[Place] = field(default_factory=list)

    rows: Counter[int] = field(default_factory=Counter)  # that each class gains
    shown: Counter[int] = field(default_factory=Counter)  # the images with pixels of each class
    mended: list[tuple[str, int]] = field(default_factory=list)  # a step, and a class it had wrong
    forgotten: list[tuple[str, list[Place]]] = field(
        default_factory=list
    )  # with its pixels' places
    fit: GridFit = field(default_factory=GridFit)

    def count(self, marks: Marks, sign: int) -> None:
        self.marked[marks.held] += sign
        if marks.company != marks.held:
            self.apart[marks.company] += sign

    def add(self, other: "Tally") -> None:
        for name, theirs in vars(other).items():
            if isinstance(mine := getattr(self, name), Counter):
                mine.update(theirs)  # `+` would drop what is negative
            else:
                setattr(self, name, mine + theirs)
