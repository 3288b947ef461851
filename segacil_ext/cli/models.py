"""The commands that work on model files: info, set, rename, export, merge and subtract."""

from pathlib import Path
from typing import Annotated, Any

import typer

from segacil_ext import __version__
from segacil_ext.cli import options, output

Out = Annotated[Path, typer.Option(help="The model file to write.", show_default=False)]


def info(
    model: Annotated[Path | None, typer.Argument(help="A model file.", show_default=False)] = None,
    json: options.Json = False,
) -> None:
    """Show a model's classes, pixels and steps or, with no MODEL, the kernels in use."""
    from segacil_ext.workflows import info

    described = info.describe(model) if model else {"segacil_ext": __version__, **info.machine()}
    if json:
        return output.show_json(described)
    classes, steps = described.pop("classes", []), described.pop("steps", [])
    if (images := described.pop("images", None)) and (images["ranges"] or images["bands"] != 3):
        described["images"] = {
            "bands": images["bands"] or 3,
            "channels": " ".join(str(band + 1) for band in images["channels"]),
            "range": " and ".join(dict.fromkeys(f"{a:g} to {b:g}" for a, b in images["ranges"])),
        }
    for name, value in described.items():
        output.show(f"{name}: {_phrase(value)}")
    if model:
        rows = [(str(n), entry["name"], f"{entry['pixels']:,}") for n, entry in enumerate(classes)]
        output.show_table(("id", "class", "pixels"), rows, text=2)
        output.show_table(
            ("step", "time (UTC)", "data", "adds", "images", "pixels"),
            [_step_row(number, step) for number, step in enumerate(steps, 1)],
            text=4,
        )
        output.show(
            "Only the pixels that were learned are counted: each cell's centre, or a sample"
        )
    return None


def set_(
    model: options.Model,
    balance: options.Balance = None,
    gamma: options.Gamma = None,
    propagate: options.Propagate = None,
    self_contained: Annotated[
        bool | None, typer.Option(help="Hold the encoder's weights, to learn and predict offline.")
    ] = None,
) -> None:
    """Change how MODEL scores or is stored, with no refitting."""
    if (balance, gamma, propagate, self_contained) == (None,) * 4:
        flags = "--balance or --gamma, --propagate or --self-contained"
        raise ValueError(f"there is nothing to set; give {flags}")
    from segacil_ext.workflows import editing

    editing.adjust(
        model, balance, gamma, propagate, output.ConsoleProgress(), self_contained=self_contained
    )
    output.show(f"Changed {model}")


def rename(
    model: options.Model,
    old: Annotated[str, typer.Argument(help="A class of the model.", show_default=False)],
    new: Annotated[str, typer.Argument(help="Its new name.", show_default=False)],
    join: Annotated[
        bool, typer.Option("--join", help="NEW is a class already, and OLD becomes part of it.")
    ] = False,
) -> None:
    """Rename a class of MODEL, or join it to another."""
    from segacil_ext.workflows.model_file import editing

    with editing(model, output.ConsoleProgress()) as renamed:
        renamed.rename(old, new, join)
    change = f"{old!r} is now {'part of ' * join}{new!r}"
    output.show(f"{change}. {model} has {output.count(len(renamed.class_names), 'class')}")


def export(
    model: options.Model,
    out: Annotated[
        Path,
        typer.Option(help="FILE.onnx, or a predict-only FILE.safetensors.", show_default=False),
    ],
    balance: options.OtherBalance = None,
    self_contained: Annotated[
        bool, typer.Option("--self-contained", help="Hold the encoder's weights: no download.")
    ] = False,
    images: Annotated[
        list[Path] | None, typer.Option(help="An image or a folder, on which ONNX is compared.")
    ] = None,
) -> None:
    """Write MODEL as ONNX, or as a small model file that only predicts."""
    from segacil_ext.workflows import editing

    editing.export(
        model, out, balance, images or [], output.ConsoleProgress(), self_contained=self_contained
    )
    output.show(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB)")


def merge(
    models: Annotated[list[Path], typer.Argument(help="Two or more model files.")],
    out: Out,
    base: Annotated[
        Path | None, typer.Option(help="The model that they all grew from, if they share steps.")
    ] = None,
    images: Annotated[
        list[Path] | None, typer.Option(help="Images that several have learned, or their folder.")
    ] = None,
) -> None:
    """Join models that have learned apart. Classes are matched by name."""
    from segacil_ext.workflows import editing

    merged = editing.merge(models, base, images or [], out, output.ConsoleProgress())
    steps = output.count(len(merged.history.steps), "step")
    output.show(f"{out} has {output.count(len(merged.class_names), 'class')}, from {steps}")


def subtract(
    model: options.Model,
    step: Annotated[Path, typer.Argument(help="A file from `learn --step-out`.")],
    out: Out,
) -> None:
    """Take a step out of MODEL again."""
    from segacil_ext.workflows import editing

    removed = editing.subtract(model, step, out, output.ConsoleProgress())
    output.show(f"{out} is without that step's {output.count(removed.images, 'image')}")


def _phrase(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_phrase(part)}" for name, part in value.items())
    return (
        " ".join(map(str, value))
        if isinstance(value, list)
        else "none"
        if value is None
        else str(value)
    )


def _step_row(number: int, step: dict[str, Any]) -> tuple[str, ...]:
    minute = (step["time"] or "")[:16].replace("T", " ")
    words = minute, step["data"] or "", output.some_names(step["classes"])
    removed = f" -{step['removed_images']}" if step["removed_images"] else ""
    return str(number), *words, f"{step['images']}{removed}", f"{step['pixels']:,}"
