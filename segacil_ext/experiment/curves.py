"""Plots of mIoU, step by step."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from segacil_ext.errors import about
from segacil_ext.experiment.report import Spread
from segacil_ext.files.atomic import write_file
from segacil_ext.files.mark import MARK

_SUFFIXES = (".png", ".pdf", ".svg")


def plot_curves(curves: Mapping[str, Sequence[Spread | None]], path: Path, title: str = "") -> None:
    """A band is one deviation wide on each side."""
    if path.suffix.lower() not in _SUFFIXES:
        raise about(ValueError(f"{path.name!r} must end in {', '.join(_SUFFIXES)}"), "plot")
    figure = Figure(figsize=(6, 3.8 + 0.2 * len(curves)), layout="constrained")
    axes, lines = figure.subplots(), []
    for curve in curves.values():
        steps = np.arange(1, len(curve) + 1)
        means = np.array([point.mean if point else math.nan for point in curve])
        deviations = np.array([(point and point.deviation) or 0 for point in curve])
        lines += axes.plot(steps, means, marker="o")
        band = means - deviations, means + deviations
        axes.fill_between(steps, *band, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel="step", ylabel="mIoU (%)", ylim=(0, 100), title=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)
    legend = figure.legend(lines, ["name"] * len(lines), loc="outside lower center", fontsize=8)
    for text, label in zip(legend.get_texts(), curves, strict=True):
        text.set(text=label, parse_math=False)  # only now, as it may hold "$" or start with "_"
    save_figure(figure, path, bbox_inches="tight")


def save_figure(figure: Figure, path: Path, **options: Any) -> None:
    kind = path.suffix[1:].lower()
    metadata = {"comment": MARK} if kind == "png" else None
    figure.savefig(file := io.BytesIO(), format=kind, dpi=110, metadata=metadata, **options)
    write_file(path, file.getvalue())
