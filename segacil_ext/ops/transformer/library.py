"""Checks each call of the transformer's operators, and chooses who runs it."""

import math

import torch
from torch import Tensor

from segacil_ext.ops.checks import dense
from segacil_ext.ops.transformer import cpu, reference
from segacil_ext.ops.transformer.operands import BUNDLE, ROTATION, Layer, Norm, bundled, padded

# That many products of 255 x 127 fit an int32.
_MAX_FEATURES = 2**16


def pack(weight: Tensor, bias: Tensor, gain: Tensor | None = None) -> Layer:
    """The layer x ↦ gain · (weight x + bias), for (outputs, inputs) weights."""
    weights = bundled(weight.detach()[None])
    _check(weights)
    values, scales, sums = (cpu if weights.is_cpu else reference).pack_weights(weights)
    bias = bias.detach().to(torch.float32, copy=True)
    dense("bias", bias, torch.float32, (len(weight),), weights)
    scales = scales / ROTATION  # the two rotations have each added its root
    if gain is not None:
        gain = gain.detach().float()
        scales, bias = scales * padded(gain, -1, BUNDLE), bias * gain
    return Layer(weight.shape[1], values, scales, sums, bias)


def normalise(x: Tensor, norm: Norm) -> Tensor:
    _check(x, norm)
    return cpu.normalise(x, norm) if x.is_cpu else reference.normalise(x, norm)


def linear(
    x: Tensor,
    layer: Layer,
    *,
    norm: Norm | None = None,
    gelu: bool = False,
    residual: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """In one call: LayerNorm, rotation, quantisation by token, product, bias, GELU, residual.

    `out` may be the residual.
    """
    _check(x, norm, layer.inputs)
    dense("bias", layer.bias, torch.float32, (None,), x)  # `pack` made the rest to fit it
    if residual is not None:
        dense("residual", residual, torch.float32, (len(x), len(layer.bias), BUNDLE), x)
    out = _result(x, len(layer.bias), out)
    (cpu if x.is_cpu else reference).linear(x, layer, norm, gelu, residual, out)
    return out


def attention(qkv: Tensor, tokens: int, heads: int, *, out: Tensor | None = None) -> Tensor:
    """softmax(q kᵀ / √size) v for images of `tokens` tokens. The features are (3, heads, size)."""
    _check(qkv)
    if min(tokens, heads) < 1 or len(qkv) % -(-tokens // BUNDLE) or qkv.shape[1] % (3 * heads):
        raise ValueError(f"shape {tuple(qkv.shape)} does not fit {tokens} tokens and {heads} heads")
    sharpness = math.log2(math.e) / math.sqrt(qkv.shape[1] // (3 * heads))
    out = _result(qkv, qkv.shape[1] // 3, out)
    (cpu if qkv.is_cpu else reference).attention(qkv, tokens, heads, sharpness, out)
    return out


def _result(x: Tensor, size: int, out: Tensor | None) -> Tensor:
    if out is None:
        return x.new_empty(len(x), size, BUNDLE)
    dense("out", out, torch.float32, (len(x), size, BUNDLE), x)
    return out


def _check(x: Tensor, norm: Norm | None = None, size: int | None = None) -> None:
    dense("the tokens", x, torch.float32, (None, size, BUNDLE), x)
    if not len(x) or not 0 < x.shape[1] <= _MAX_FEATURES:
        raise ValueError(f"there must be tokens, of 1 to {_MAX_FEATURES} features")
    for tensor in (norm.gain, norm.shift) if norm else ():
        dense("the norm", tensor, torch.float32, (x.shape[1],), x)
