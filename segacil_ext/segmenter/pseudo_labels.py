"""Gives old classes back the pixels that a step's masks call background."""

from collections.abc import Collection

import torch
from torch import Tensor

from segacil_ext.data.classes import BACKGROUND


def pseudo_label(
    labels: Tensor, scores: Tensor, tau: float | None, labelled: Collection[int] = ()
) -> Tensor:
    """Eq. 15, for the rows' labels and the previous model's (rows, classes) scores.

    As in the authors' code, τ bounds the sigmoid of the ridge score: 0.6 means a score of 0.405.
    The masks mark every pixel of the `labelled` classes, so those gain none.
    """
    best, predicted = scores.max(1)
    taken = (labels == BACKGROUND) & ~torch.isin(predicted, predicted.new_tensor(list(labelled)))
    if tau is not None:
        taken &= best.sigmoid() >= tau
    return torch.where(taken, predicted, labels)
