"""The model file, and how an encoder is found by its name or in such a file."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import torch
from torch import nn

from segacil_ext.data.intake import Intake
from segacil_ext.encoders import precision as precisions
from segacil_ext.encoders import sources, storage
from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.deeplab import BACKBONES
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.errors import about
from segacil_ext.files.atomic import StrPath
from segacil_ext.files.container import Contents, Format
from segacil_ext.files.header import open_header
from segacil_ext.segmenter import history_file
from segacil_ext.segmenter.heads import HEADS
from segacil_ext.settings import ENCODER_PRECISIONS, choice, is_encoder_name

if TYPE_CHECKING:
    from segacil_ext.segmenter.model import Segmenter

S = TypeVar("S", bound="Segmenter")

FORMAT = Format("model")

# What a run's folder calls them.
ENCODER_FILE, MODEL_FILE = "encoder.safetensors", "model.safetensors"


def save(model: "Segmenter", path: StrPath) -> None:
    own = {
        "settings": asdict(model.checked_settings()),
        "class_names": model.class_names,
        "colours": model.colours,
        "preprocessing": asdict(model.preprocessing),
        "intake": asdict(model.intake),
        "head_kind": model.head.kind,
        "encoder_fingerprint": model.checked_fingerprint(),
    }
    parts = {
        "encoder": storage.to_contents(model.encoder),
        "head": model.head.to_contents(),
        "history": history_file.to_contents(model.history),
    }
    FORMAT.save(path, Contents.join(parts, **own))


def load(
    make: type[S], path: StrPath, template: nn.Module | None = None, *, to_predict: bool = False
) -> S:
    """A model that is only `to_predict` comes without G and the ledger, which are not even read."""

    def unwanted(names: list[str]) -> list[str]:
        return ["history.ledger", *["head.gram"] * ("head.weight" in names)] if to_predict else []

    with FORMAT.open(path, unwanted) as contents:
        saved, kind = contents.settings, HEADS[contents.settings["head_kind"]]
        encoder = storage.from_contents(contents.part("encoder"), template)
        head = (kind.for_predicting if to_predict else kind.from_contents)(contents.part("head"))
        model = make(encoder, head, saved["class_names"], **saved["settings"])
        model.colours = [(red, green, blue) for red, green, blue in saved["colours"]]
        model.preprocessing = Preprocessing(**saved["preprocessing"])
        model.intake = Intake(**saved.get("intake", {}))
        model.history = history_file.from_contents(contents.part("history"))
        model.history.seal(head)
        if len(head.counts):
            # Our own encoder is built from the file alone, which has checked its weights.
            model._learned_with = None if template is None else saved["encoder_fingerprint"]
            model._learned_with = model.checked_fingerprint()
    return model


def load_encoder(source: StrPath, precision: str = "float32") -> Encoder:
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
