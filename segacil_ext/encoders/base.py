"""What our own encoders have in common."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from segacil_ext.encoders.hub import Snapshot
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.encoders.spec import EncoderSpec
from segacil_ext.errors import about
from segacil_ext.ops.devices import has_bfloat16
from segacil_ext.settings import ENCODER_PRECISIONS, choice


class Encoder(nn.Module):
    """An encoder that a file can describe. It takes RGB in [0, 1] and normalises for itself.

    A source is a subclass. It builds its network from a spec, with the weights of a snapshot if it
    is given one. The weights stay float32 at any precision.
    """

    has_int8: ClassVar[bool] = False
    sound_in_bfloat16: ClassVar[bool] = False  # or else `auto` has to try it
    groups_objects: ClassVar[bool] = False  # by its cells' cosines, as propagation needs

    def __init__(self, spec: EncoderSpec, snapshot: Snapshot | None = None) -> None:
        super().__init__()
        self.self_contained = False  # whether a file is to hold its weights even if published
        self.published_stamp: int | None = None  # see identity.py
        self.stamp: int | None = None
        self.adopt(spec)

    def adopt(self, spec: EncoderSpec) -> None:
        self.spec = spec
        for name in ("mean", "std"):
            values = torch.tensor(getattr(spec, name), dtype=torch.float32)[:, None, None]
            self.register_buffer(name, values, persistent=False)

    @classmethod
    def from_snapshot(cls, name: str, snapshot: Snapshot) -> "Encoder":
        """Works out the spec of published weights, and builds from it."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def out_features(self) -> int:
        return self.spec.out_features

    @property
    def preprocessing(self) -> Preprocessing:
        return self.spec.preprocessing

    @property
    def trained_on(self) -> list[str]:
        """The classes whose labels it has seen."""
        return list(self.spec.architecture.get("trained_on", ()))

    @property
    def precision(self) -> str:
        return self.spec.precision

    @precision.setter
    def precision(self, value: str) -> None:
        self.check_precision(self.name, value)
        self.spec = replace(self.spec, precision=value)

    @classmethod
    def check_precision(cls, name: str, value: str) -> None:
        choice("the encoder's precision", value, ENCODER_PRECISIONS)
        if value == "int8" and not cls.has_int8:
            message = f"only DINOv2 runs in int8; {name} takes bfloat16 or float32"
            raise about(ValueError(message), "encoder_precision")

    def arguments(self) -> dict[str, Any]:
        """What a hash of its weights covers besides. Saved models hold such hashes."""
        return {"name": self.name, "revision": self.spec.revision, "sha256": self.spec.sha256}

    def forward(self, images: Tensor) -> Tensor:
        # Where bfloat16 would be emulated, float32 is both quicker and closer.
        halved = self.precision == "bfloat16" and has_bfloat16(images.device)
        with torch.autocast(images.device.type, torch.bfloat16) if halved else nullcontext():
            features = self.features(self.normalise(images))
        return features.float() if halved else features

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.get_buffer("mean")) / self.get_buffer("std")

    def features(self, images: Tensor) -> Tensor:
        """(B, d, h, w), from normalised images."""
        raise NotImplementedError


def groups_objects(encoder: nn.Module | None) -> bool:
    return isinstance(encoder, Encoder) and encoder.groups_objects


def device_of(encoder: nn.Module, otherwise: torch.device) -> torch.device:
    return next((t.device for t in chain(encoder.parameters(), encoder.buffers())), otherwise)
