"""From an encoder's name, or from its spec, to the encoder."""

from dataclasses import dataclass

import torch
from torch import Tensor

from segacil_ext.encoders import hub
from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.deeplab import DeepLab
from segacil_ext.encoders.dinov2 import DinoV2, is_plain_dinov2
from segacil_ext.encoders.from_timm import TimmEncoder, repository_of
from segacil_ext.encoders.from_transformers import TransformersEncoder
from segacil_ext.encoders.identity import mark_published
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.encoders.spec import EncoderSpec
from segacil_ext.settings import NO_ENCODER


class NoEncoder(Encoder):
    """The encoder "none", for a pixel model that uses its filters alone. Its cells are empty."""

    STRIDE = 16  # any would do; between four such cells lie eight full strips of pixels

    def features(self, images: Tensor) -> Tensor:
        return images[:, :0, :: self.STRIDE, :: self.STRIDE]


SOURCES: dict[str, type[Encoder]] = {
    "dinov2": DinoV2,
    "deeplab": DeepLab,
    "timm": TimmEncoder,
    "transformers": TransformersEncoder,
    "none": NoEncoder,
}


@dataclass(frozen=True)
class Pin:
    repository: str
    revision: str | None
    sha256: str | None
    size: int | None = None  # of the weights, in bytes


NAMED = {
    "dinov2_small": Pin(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        88_249_960,
    ),
    "dinov2_base": Pin(
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        346_345_912,
    ),
}


def from_name(name: str) -> Encoder:
    """For a new model: a named encoder's pinned revision, or any other's newest."""
    if name == NO_ENCODER:
        sizes = Preprocessing(multiple=NoEncoder.STRIDE)
        return from_spec(EncoderSpec("none", name, preprocessing=sizes), published=False)
    prefix, _, rest = name.partition(":")
    pin = NAMED.get(name) or Pin(repository_of(rest) if prefix == "timm" else rest, None, None)
    snapshot = hub.fetch(pin.repository, pin.revision)
    if pin.sha256 not in (None, snapshot.sha256):
        if snapshot.revision != pin.revision:
            raise ValueError(
                f"{name} stands for revision {pin.revision} of {pin.repository}, which cannot be "
                f"had, and {snapshot.revision} has other weights; connect to the Hub, or choose "
                f"those as hf:{pin.repository}"
            )
        if snapshot.weights[0].stat().st_size == pin.size:  # and not a stand-in, put there by hand
            raise hub.damaged(snapshot.weights[0])
    return from_snapshot(name, snapshot)


def from_snapshot(name: str, snapshot: hub.Snapshot) -> Encoder:
    config = snapshot.read()
    source = "timm" if name.startswith("timm:") or "pretrained_cfg" in config else "transformers"
    with torch.random.fork_rng(devices=[]):  # initialising would use up the caller's numbers
        kind = SOURCES["dinov2" if is_plain_dinov2(config) else source]
        return _ready(kind.from_snapshot(name, snapshot), published=True)


def from_spec(spec: EncoderSpec, *, published: bool) -> Encoder:
    """With its published weights, or else with weights that the caller has yet to load."""
    if spec.source not in SOURCES:
        raise ValueError(f"this release has no encoder {spec.name!r}; upgrade segacil_ext")
    pin = Pin(str(spec.repository), spec.revision, spec.sha256)
    snapshot = same_weights(pin) if published else None
    with torch.random.fork_rng(devices=[]):
        encoder = _ready(SOURCES[spec.source](spec, snapshot), published=published)
    encoder.precision = spec.precision  # which checks it
    return encoder


def same_weights(pin: Pin) -> hub.Snapshot:
    """The weights that a saved model has learned with, and no others."""
    snapshot = hub.fetch(pin.repository, pin.revision)
    if snapshot.sha256 != pin.sha256:
        raise ValueError(
            f"the encoder has changed: {snapshot.weights[0]} has SHA-256 {snapshot.sha256[:12]}, "
            f"and the model learned with {str(pin.sha256)[:12]}, of revision {pin.revision}; "
            "restore that file"
        )
    return snapshot


def _ready(encoder: Encoder, *, published: bool) -> Encoder:
    if published:
        mark_published(encoder)
    return encoder.eval().requires_grad_(not encoder.spec.repository)
