"""A new model from its settings, and an encoder from its name or its file."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import torch

from segacil_ext.encoders import precision as precisions
from segacil_ext.encoders import sources, storage
from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.deeplab import BACKBONES
from segacil_ext.errors import about
from segacil_ext.features import recipe_type
from segacil_ext.files.atomic import StrPath
from segacil_ext.files.header import open_header
from segacil_ext.head.base import Head
from segacil_ext.segmenter.model import Segmenter
from segacil_ext.segmenter.record import ENCODER_FILE, FORMAT, HEADS, MODEL_FILE
from segacil_ext.settings import (
    ENCODER_PRECISIONS,
    HeadSettings,
    ModelSettings,
    choice,
    is_encoder_name,
)


def new_model(
    encoder: Encoder,
    settings: ModelSettings,
    head: HeadSettings,
    head_kind: str,
    names: Iterable[str],
    max_pixels: int | None,
    min_pixels: int | None,
) -> Segmenter:
    """For `learn`, `run` and `paint`. It leaves nothing to its first step."""
    made = new_head(encoder.out_features, settings, head, head_kind)
    own = asdict(settings)
    return Segmenter(encoder, made, names, **own, max_pixels=max_pixels, min_pixels=min_pixels)


def new_head(encoder_features: int, settings: ModelSettings, head: HeadSettings, kind: str) -> Head:
    return HEADS[kind].from_settings(recipe_type(settings).size_of_row(encoder_features), head)


def load_encoder(source: StrPath, precision: str = "auto") -> Encoder:
    """A frozen encoder, whose feature size is its `out_features`.

    Args:
        source: "dinov2_small", "dinov2_base", "timm:NAME" or "hf:OWNER/MODEL", which are
            downloaded on first use; "none", for pixel features; or the path of a model file, of
            a run's folder, or of the encoder file in it.
        precision: "float32", "bfloat16", "int8" (DINOv2 only), or "auto" for the fastest that
            keeps the accuracy on this machine's processor.
    """
    return encoder_for(source, precision, torch.device("cpu"))


def encoder_for(source: StrPath, precision: str, device: torch.device) -> Encoder:
    choice("the encoder's precision", precision, ("auto", *ENCODER_PRECISIONS))
    if source in BACKBONES:
        message = (
            f"{source} needs base training: train it in a run, and then give that run's folder"
        )
        raise about(ValueError(message), "encoder")
    encoder = sources.from_name(str(source)) if is_encoder_name(source) else _read(source)
    encoder.precision = precisions.resolve(precision, encoder, device)
    return encoder


def _read(source: StrPath) -> Encoder:
    path = Path(source).expanduser()
    if path.is_dir():
        path /= ENCODER_FILE if (path / ENCODER_FILE).exists() else MODEL_FILE
    elif not path.exists():
        raise ValueError(
            f"the encoder must be {', '.join(sources.NAMED)}, timm:NAME, hf:OWNER/MODEL or the "
            f"path of a trained one, not {str(source)!r}"
        )
    with open_header(path) as header:
        in_model = header.kind == FORMAT.kind
    with (FORMAT if in_model else storage.FORMAT).open(path, lambda _: ["head.gram"]) as contents:
        encoder = storage.from_contents(contents.part("encoder") if in_model else contents)
    assert isinstance(encoder, Encoder)  # a user's own has been refused, for want of its code
    return encoder
