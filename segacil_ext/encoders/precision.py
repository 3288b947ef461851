"""What the precision "auto" stands for: the fastest that keeps the features."""

import copy

import torch
from torch.nn.functional import cosine_similarity, interpolate

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.running import encode
from segacil_ext.ops.cpu import instruction_set
from segacil_ext.ops.devices import has_bfloat16

_LEAST_COSINE = 0.99


def fastest(kind: type[Encoder], device: torch.device) -> str:
    # The portable kernels have no byte product, and lose to a BLAS in float32.
    if kind.has_int8 and device.type == "cpu" and instruction_set() != "portable":
        return "int8"
    return "bfloat16" if has_bfloat16(device) else "float32"


def resolve(precision: str, encoder: Encoder, device: torch.device) -> str:
    if precision != "auto":
        return precision
    precision = fastest(type(encoder), device) if encoder.out_features else "float32"
    if precision == "bfloat16" and not encoder.sound_in_bfloat16:
        return precision if _bfloat16_cosine(encoder, device) >= _LEAST_COSINE else "float32"
    return precision


def _bfloat16_cosine(encoder: Encoder, device: torch.device) -> float:
    """The mean cosine to the float32 features, on smooth blotches of colour."""
    blotches = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    image = interpolate(blotches, encoder.preprocessing.size(224, 224), mode="bilinear")[0]
    trial, features = copy.deepcopy(encoder).to(device), []
    for trial.precision in ("float32", "bfloat16"):
        features += encode(trial, [image])
    return float(cosine_similarity(features[0], features[1]).mean())
