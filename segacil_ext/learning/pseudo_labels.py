"""Gives old classes back the pixels that a step's marks call background."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from segacil_ext.features.picks import Picks
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.entries import Learned

Guesser = Callable[[Tensor], Tensor]  # from rows to their `guesses`


def guesses(scores: Tensor, tau: float | None) -> Tensor:
    """Eq. 15: each row's class by the previous model's scores or, if unsure, background.

    As in the authors' code, τ bounds the sigmoid of the ridge score: 0.6 means a score of 0.405.
    """
    best, predicted = scores.max(1)
    return (predicted if tau is None else predicted.where(best.sigmoid() >= tau, BACKGROUND)).cpu()


@dataclass(frozen=True)
class Openings:
    """Which of an image's picks may take a pseudo-label, and of which classes."""

    rows: Tensor
    classes: frozenset[int]

    def filled(self, picks: Picks, guessed: Tensor) -> Picks:
        allowed = torch.isin(guessed, guessed.new_tensor(list(self.classes)))
        return picks.labelled(guessed.where(self.rows & allowed, picks.labels))


def opened(picks: Picks, marks: Marks, known: int, old: Learned | None) -> tuple[Picks, Openings]:
    """The picks with the pseudo-labels that stay, and where a model of `known` classes may add any.

    No class that the marks cover is guessed. An image that comes back keeps its pseudo-labels. A
    row that is picked in it for the first time may take one, of a class that it had some of.
    """
    free = picks.labels == BACKGROUND
    if old is None:
        return picks, Openings(free, frozenset(range(known)) - marks.covers)
    guessed = old.guesses()
    classes = frozenset(guessed.labels.unique().tolist()) - marks.covers
    then = guessed.at(picks.numbers).labels
    return Openings(free, classes).filled(picks, then), Openings(free & (then == IGNORED), classes)
