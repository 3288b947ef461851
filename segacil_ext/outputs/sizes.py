"""A plot of each class's sizes, from the table of objects."""

import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from segacil_ext.files.mark import MARK
from segacil_ext.outputs.fonts import legible
from segacil_ext.outputs.writer import Row, save

FILE = "objects/sizes.png"

_MOST_PANELS, _COLUMNS, _BINS = 24, 3, 24


def plot_sizes(rows: Sequence[Row], path: Path) -> Path:
    """A panel for each class and unit. Objects that are cut are smaller than they truly are."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatter, MaxNLocator

    groups = defaultdict(list)
    for row in rows:
        groups[row["class"], row["unit"].removesuffix("2")].append(
            (float(row["diameter"]), row["cut"] == "1")
        )
    shown = sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST_PANELS]
    across = min(len(shown), _COLUMNS)
    down = -(-len(shown) // across)
    figure = Figure((4.5 * across, 3.2 * down), layout="constrained")
    for place, ((name, unit), objects) in enumerate(shown, 1):
        (sizes, is_cut), axes = np.array(objects).T, figure.add_subplot(down, across, place)
        bins = np.geomspace(sizes.min() / 1.1, sizes.max() * 1.1, _BINS)
        axes.hist(
            [sizes[is_cut == 0], sizes[is_cut == 1]],
            bins.tolist(),
            stacked=True,
            color=["#3b6ea5", "#c4cdd6"],
            label=["whole", "cut"],
        )
        title, font = legible(f"{name}: {len(sizes):,}, median {np.median(sizes):.3g} {unit}")
        axes.set_title(title, font=Path(font), parse_math=False)
        axes.set_xlabel(f"diameter{f' ({unit})' * bool(unit)}", parse_math=False)
        axes.set(xscale="log", ylabel="objects")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False)
    figure.savefig(file := io.BytesIO(), format="png", dpi=110, metadata={"Software": MARK})
    save(path, file.getvalue())
    return path
