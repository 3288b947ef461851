"""What a model holds an image's classes to be, by its ledger."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from torch import Tensor

from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.labels.dataset import Labels as Mask
from segacil_ext.learning.entries import Learned
from segacil_ext.learning.ledger import Ledger
from segacil_ext.raster.raster import Raster
from segacil_ext.scoring.upsampling import Piece
from segacil_ext.segmenter.model import Segmenter


def learned_mask(model: Segmenter, image: Tensor) -> Mask | None:
    """The labels that a draft would replace. Of a full mask, a pixel model learns only a sample."""
    mask = None
    for learned in _entries(model, raster := Raster(image)):
        own = learned.picks.drawn(raster.size).astype(np.uint8)  # -1 is VOID
        yields = (own == VOID) | (own == BACKGROUND)  # a later step may mark only its class
        mask = own if mask is None else np.where(yields & (mask != VOID), mask, own)
    return mask


def believed_mask(model: Segmenter, image: Tensor) -> Mask:
    """Its marks, for the classes that it has been given any of, and its prediction for the rest."""
    ((predicted, _),) = model.scorer().whole([(raster := Raster(image), None)], Piece.best_classes)
    mask: Mask = predicted.byte().numpy()
    for marks in (learned.marks for learned in _entries(model, raster)):
        own = marks.ids.whole()
        mask[(own == BACKGROUND) & np.isin(mask, list(marks.covers))] = BACKGROUND
        np.copyto(mask, own, "unsafe", own > BACKGROUND)
    return mask


def _entries(model: Segmenter, raster: Raster) -> Iterator[Learned]:
    ledger = Ledger(model.history, model.head, model.class_names, model.recipe)
    for place in () if ledger.has_gaps else ledger.counting(ledger.places(raster)):
        with suppress(ValueError):  # learning it says what is wrong
            yield ledger.open(raster, place)
