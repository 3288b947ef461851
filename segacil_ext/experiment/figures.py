"""Plots of mIoU, and a run's examples. It loads without torch."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from segacil_ext.errors import about
from segacil_ext.experiment.report import Spread
from segacil_ext.experiment.results import Json
from segacil_ext.files.atomic import write_file
from segacil_ext.files.mark import MARK
from segacil_ext.labels.classes import VOID
from segacil_ext.labels.palette import palette
from segacil_ext.outputs.fonts import legible

if TYPE_CHECKING:
    from torch import Tensor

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
    _save(figure, path, bbox_inches="tight")


def plot_miou(results: Json, path: Path) -> None:
    def curve(group: str) -> list[Spread | None]:
        scores = (step["miou"][group] for step in results["steps"])
        return [None if score is None else Spread(score, None) for score in scores]

    curves = {f"{group} classes": curve(group) for group in ("old", "new", "all")}
    plot_curves(curves, path, "{setting} {task}".format(**results["config"]))


def draw_examples(
    examples: Sequence[tuple["Tensor", "Tensor", "Tensor"]], names: Sequence[str], path: Path
) -> None:
    """A column for each (image, truth, prediction)."""
    colours = palette()
    figure = Figure(figsize=(max(6, 2 * len(examples)), 6), layout="constrained")
    grid = figure.subplots(3, len(examples), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    shown: set[int] = set()
    for column, (image, *masks) in zip(grid.T, examples, strict=True):
        column[0].imshow(image.permute(1, 2, 0).numpy())
        for axes, mask in zip(column[1:], masks, strict=True):
            axes.imshow(colours[mask.numpy()], interpolation="nearest")
            shown.update(mask.unique().tolist())
    for axes, title in zip(grid[:, 0], ("image", "truth", "prediction"), strict=True):
        axes.set_ylabel(title)
    labels = sorted(shown - {VOID})
    patches = [Patch(color=tuple(colours[label] / 255)) for label in labels]
    legend = figure.legend(
        patches, ["name"] * len(labels), loc="outside lower center", ncols=max(4, len(examples))
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        name, font = legible(names[label])  # set only now, as it may hold "$" or start with "_"
        text.set(text=name, parse_math=False, fontproperties=FontProperties(fname=font))
    _save(figure, path)


def _save(figure: Figure, path: Path, **options: Any) -> None:
    kind = path.suffix[1:].lower()
    metadata = {"comment": MARK} if kind == "png" else None
    figure.savefig(file := io.BytesIO(), format=kind, dpi=110, metadata=metadata, **options)
    write_file(path, file.getvalue())
