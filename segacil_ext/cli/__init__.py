"""The `segacil` command: arguments and printing. torch loads only once a command runs."""

import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from segacil_ext import __version__
from segacil_ext.cli import bench, check, folders, models, output, paint, protocols
from segacil_ext.errors import WorkerError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Your own data": (
        paint.paint,
        folders.learn,
        folders.forget,
        folders.predict,
        folders.evaluate,
        check.check,
    ),
    "Model files": (
        models.info,
        models.set_,
        models.rename,
        models.export,
        models.merge,
        models.subtract,
    ),
    "Protocols": (protocols.demo, protocols.run, protocols.report),
    "Speed": (bench.bench,),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Teach a segmentation model new classes in one pass, with no old images."""


def main() -> None:
    # Imports make a million objects that last. Walking them, again and again and at the exit, would
    # take longer than many a command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    logging.getLogger().addHandler(logging.NullHandler())  # or libraries print what we will explain
    warnings.showwarning = output.show_warning
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # our own limit is lower
    try:
        app(prog_name="segacil")
    except Exception as error:
        expected = isinstance(error, ValueError | OSError | ImportError | MemoryError | WorkerError)
        full_gpu = type(error).__name__ == "OutOfMemoryError"  # torch's, which may not be loaded
        if not (expected or full_gpu) or os.environ.get("SEGACIL_TRACEBACK"):
            raise
        output.show_error(error)
        sys.exit(1)
