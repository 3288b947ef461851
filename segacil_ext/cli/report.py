"""The `report` command. It never loads torch."""

from pathlib import Path
from typing import Annotated

import typer

from segacil_ext.cli import output
from segacil_ext.experiment.report import gather
from segacil_ext.experiment.tables import FORMATS
from segacil_ext.settings import choice


def report(
    runs: Annotated[list[Path], typer.Argument(help="Runs' folders, or their results.json.")],
    format_: Annotated[
        str, typer.Option("--format", help="text, markdown, csv or latex.")
    ] = "text",
    plot: Annotated[
        Path | None, typer.Option(help="Also draw mIoU by step, as a PNG, PDF or SVG.")
    ] = None,
) -> None:
    """Make one table of many runs, with mean and deviation over seeds and class orders."""
    choice("the format", format_, FORMATS)
    rows = gather(runs)
    if plot:
        from segacil_ext.experiment.figures import plot_curves
        from segacil_ext.outputs.folder import output_file

        with output_file(plot, "plot") as staged:
            plot_curves({row.label: row.curve for row in rows}, staged)
    output.show(FORMATS[format_](rows).removesuffix("\n"))
