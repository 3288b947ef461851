"""The operators of pixel rows: on the CPU kernels, or elsewhere in plain torch."""

from segacil_ext.ops.pixels.axis import Axis, cells_under
from segacil_ext.ops.pixels.library import filter_bank, score, smooth
from segacil_ext.ops.pixels.reference import FILTERS, REACH, SMOOTHING_REACH, Gains

__all__ = [
    "FILTERS",
    "REACH",
    "SMOOTHING_REACH",
    "Axis",
    "Gains",
    "cells_under",
    "filter_bank",
    "score",
    "smooth",
]
