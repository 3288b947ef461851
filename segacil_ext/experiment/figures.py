"""A run's pictures."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from torch import Tensor

from segacil_ext.experiment.curves import plot_curves, save_figure
from segacil_ext.experiment.report import Spread
from segacil_ext.experiment.results import Json
from segacil_ext.labels.classes import VOID
from segacil_ext.labels.palette import palette
from segacil_ext.outputs.fonts import legible


def plot_miou(results: Json, path: Path) -> None:
    def curve(group: str) -> list[Spread | None]:
        scores = (step["miou"][group] for step in results["steps"])
        return [None if score is None else Spread(score, None) for score in scores]

    curves = {f"{group} classes": curve(group) for group in ("old", "new", "all")}
    plot_curves(curves, path, "{setting} {task}".format(**results["config"]))


def draw_examples(
    examples: Sequence[tuple[Tensor, Tensor, Tensor]], names: Sequence[str], path: Path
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
    save_figure(figure, path)
