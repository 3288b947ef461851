"""Flags that several commands share."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from segacil_ext.settings import (
    HEAD_DEFAULTS,
    LEARN_ENCODER,
    HeadSettings,
    ImageSettings,
    MaskSettings,
)

HEAD, MACHINE, IMAGES, MASKS = "Head", "Machine", "Images", "Masks"
_CHOSEN = "chosen by the first step"


def option(panel: str, text: str, default: object = None, *names: str) -> Any:
    """A flag whose value stays None unless given, so that it can override a recipe or a model."""
    shown = False if default is None else str(default)
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=shown)


def _by_features(name: str) -> str:
    return f"{getattr(HeadSettings, name):g}; for pixels {HEAD_DEFAULTS['shapes'][name]:g}"


Model = Annotated[Path, typer.Argument(help="A model file.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]
Split = Annotated[str, typer.Option(help="The split to read, if the folder has splits.")]
Revisit = Annotated[
    bool | None,
    option(
        "Options", "Relabel images that come back, in place of pseudo-labels.", None, "--revisit"
    ),
]
Backfill = Annotated[
    bool | None, option(HEAD, "Label a late class in the rows of earlier steps.", "on")
]
Encoder = Annotated[
    str | None,
    option(
        "Options",
        "dinov2_small, dinov2_base, timm:NAME, hf:OWNER/MODEL, a run's folder, or none.",
        LEARN_ENCODER,
    ),
]
EncoderPrecision = Annotated[
    str | None, option("Options", "auto, int8 (DINOv2 only), bfloat16 or float32.", "auto")
]
Features = Annotated[
    str | None,
    option("Options", "cells, for objects in photographs; pixels, for all else.", _CHOSEN),
]
Scale = Annotated[
    str | None,
    option(
        "Options", "Work in tiles, at this many times the image's size; or at 0.5,1,2.", _CHOSEN
    ),
]
Emphasis = Annotated[
    str | None, option("Options", "In a pixel's row: shapes, bands or even.", _CHOSEN)
]
MinPixels = Annotated[
    int | None,
    option("Options", "Smaller images are enlarged to this area, for finer cells.", _CHOSEN),
]
OtherScale = Annotated[
    float | None, option("Options", "Work in tiles at this scale, not the model's.")
]
Channels = Annotated[
    tuple[int, int, int] | None, option(IMAGES, "The encoder's three bands, from 1.", "1 2 3")
]
Range = Annotated[
    tuple[float, float] | None,
    option(
        IMAGES, "Black and white, in images of more than 8 bits.", "the first images'", "--range"
    ),
]
BandRanges = Annotated[
    str | None, option(IMAGES, "A range for each band, as in 0:4095,100:900,0:255.")
]
Clip = Annotated[
    bool | None, option(IMAGES, "Off compresses what lies outside a given range.", "on")
]
OtherRange = Annotated[
    tuple[float, float] | None, option(IMAGES, "Use this range, not the model's.", None, "--range")
]
Unlabelled = Annotated[
    int | None, option(MASKS, "The value of unlabelled pixels, such as ilastik's 0.")
]
Threshold = Annotated[
    int | None, option(MASKS, "One class, from this value up: 1 for instances, 128 if soft.")
]
VocColours = Annotated[
    bool, option(MASKS, "The colours are VOC's, for the listed ids.", None, "--voc-colours")
]
Outside = Annotated[
    str | None,
    option(MASKS, "What lies outside all shapes: background or unlabelled.", "by the shapes"),
]
Objects = Annotated[
    bool,
    option(MASKS, "Single objects count too. A mask may give each a number.", None, "--objects"),
]
Device = Annotated[str | None, option(MACHINE, "cpu, cuda, cuda:N or mps.", "cuda if present")]
Width = Annotated[int | None, option(HEAD, "The size of the expansion.", _by_features("width"))]
Gamma = Annotated[float | None, option(HEAD, "The ridge term.", _by_features("gamma"))]
Precision = Annotated[str | None, option(HEAD, "int8 or float64.", HeadSettings.precision)]
Seed = Annotated[
    int | None, option(HEAD, "For the expansion, and for training.", HeadSettings.seed)
]
Balance = Annotated[
    float | None, option(HEAD, "Favours small classes; 0 for none.", HeadSettings.balance)
]
Propagate = Annotated[
    bool | None, option(HEAD, "Share scores among cells that are alike; for photographs.", _CHOSEN)
]
OtherBalance = Annotated[float | None, option("Options", "Use this balance, not the model's.")]


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's flags that have a value, with "masks" and "images" for their groups."""
    values = {name: value for name, value in flags.items() if value is not None}
    values |= {"scale": _scales(values["scale"])} if "scale" in values else {}
    images = values.get("channels"), values.get("levels"), _ranges(values.get("band_ranges"))
    masks = MaskSettings(**among(values, MaskSettings))
    return values | {"masks": masks, "images": ImageSettings(*images, values.get("clip", True))}


def among(values: dict[str, Any], settings: Any) -> dict[str, Any]:
    """Those that this kind of settings has."""
    return {field.name: values[field.name] for field in fields(settings) if field.name in values}


def _scales(text: str) -> float | list[float]:
    try:
        scales = [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(
            f"--scale takes a number, or some with commas between, not {text!r}"
        ) from None
    if 0 in scales and len(scales) == 2:
        raise ValueError(f"--scale takes a decimal point, and commas between scales, not {text!r}")
    return scales if scales[1:] else scales[0]


def _ranges(bands: str | None) -> tuple[tuple[float, float], ...] | None:
    if bands is None:
        return None
    try:
        pairs = (part.split(":") for part in bands.split(","))
        return tuple((float(low), float(high)) for low, high in pairs)
    except ValueError:
        raise ValueError(f"--band-ranges takes LOW:HIGH,LOW:HIGH,..., not {bands!r}") from None
