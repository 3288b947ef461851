"""All that is known of an encoder, apart from its weights, as one value that a file can hold."""

from dataclasses import dataclass, field
from typing import Any, Self

from segacil_ext.encoders.preprocessing import Preprocessing


@dataclass(frozen=True)
class EncoderSpec:
    source: str  # whose code builds the network: a key of `SOURCES`
    name: str  # as the user gives it
    architecture: dict[str, Any] = field(default_factory=dict)  # what that code needs, as JSON
    out_features: int = 0
    precision: str = "float32"

    # Where the weights are published on the Hugging Face Hub, if they are.
    repository: str | None = None
    revision: str | None = None
    sha256: str | None = None

    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)  # ImageNet's
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "preprocessing": Preprocessing(**values["preprocessing"]),
            "mean": tuple(values["mean"]),
            "std": tuple(values["std"]),
        }
        return cls(**values | typed)
