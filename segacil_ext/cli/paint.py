"""The `paint` command, and the commands that its page shows."""

import shlex
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from segacil_ext.cli import options, output
from segacil_ext.extras import require
from segacil_ext.settings import PaintSettings, integer

if TYPE_CHECKING:
    from segacil_ext.paint.procedure import Procedure

_MODEL = "painted.safetensors"


def paint(
    folder: Annotated[Path, typer.Argument(help="Images, with or without masks.")],
    model: Annotated[
        Path | None, typer.Option(help="A model to start from. Its file is not changed.")
    ] = None,
    labels: Annotated[
        Path | None, options.option("Options", "Where the strokes are kept.", "FOLDER/painted")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="0 takes a free one.", show_default="8642")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    encoder: options.Encoder = None,
    encoder_precision: options.EncoderPrecision = None,
    scale: options.Scale = None,
    unlabelled: options.Unlabelled = None,
    threshold: options.Threshold = None,
    voc_colours: options.VocColours = False,
    outside: options.Outside = None,
    channels: options.Channels = None,
    levels: options.Range = None,
    band_ranges: options.BandRanges = None,
    device: options.Device = None,
) -> None:
    """Paint strokes on a folder's images in the browser, and see the masks follow."""
    settings = PaintSettings(**options.among(options.given(locals()), PaintSettings))
    integer("the port", port or 0, 0, 65535)
    for package in ("starlette", "uvicorn", "pydantic"):
        require(package, "paint", "painting")

    from segacil_ext.paint.server import listen, serve
    from segacil_ext.paint.workspace import Wording, open_workspace

    if device:  # a mistake is told now, at the price of loading torch
        from segacil_ext.workflows.devices import choose_device

        choose_device(device)

    def announce(address: str) -> None:
        output.show(address)
        output.note(f"Strokes are saved in {workspace.project.root}. Press Ctrl+C to stop")
        if browser:  # a browser in the terminal would not return
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    wording = Wording(commands, output.explained)
    with listen(port) as listener, open_workspace(folder, settings, device, wording) as workspace:
        for message in workspace.findings.by_kind()["note"]:
            output.note(message)
        for message in workspace.findings.by_kind()["warning"]:
            output.show_warning(message)
        if workspace.project.start.exists() and not model:
            output.note(f"Going on from {workspace.project.start}; delete it to start afresh")
        serve(workspace, listener, announce)


def commands(procedure: "Procedure") -> str:
    """For a POSIX shell."""
    settings, images = procedure.settings, procedure.settings.images
    lines = [["cp", str(procedure.start.absolute()), _MODEL]] if procedure.start else []
    for old, new, join in procedure.renames:
        lines.append(["segacil", "rename", _MODEL, *["--join"] * join, "--", old, new])
    flags = {
        "data": [procedure.folder.absolute()],
        **{name: [getattr(settings, name)] for name in ("features", "encoder", "emphasis")},
        "scale": [
            ",".join(map(str, scale)) if isinstance(scale := settings.scale, list) else scale
        ],
        "encoder_precision": [settings.encoder_precision] * (settings.encoder_precision != "auto"),
        "channels": images.channels,
        "range": images.range,
        "band_ranges": [",".join(f"{low}:{high}" for low, high in images.band_ranges or ())],
    }
    learn = ["segacil", "learn", _MODEL]
    for name, values in flags.items():
        if values and values[0] not in (None, ""):
            learn += [output.flag(name), *map(str, values)]
    learn += ["--no-clip"] * (not images.clip)
    learn += [output.flag(name) for name in ("replace", "again") if getattr(settings, name)]
    return "\n".join(map(shlex.join, [*lines, learn]))
