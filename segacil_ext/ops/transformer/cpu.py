"""The transformer's operators on the CPU kernels. `library` has checked every tensor."""

from typing import Any

import torch
from torch import Tensor

from segacil_ext.ops import cpu
from segacil_ext.ops.transformer.operands import BUNDLE, ROTATION, ROW_GROUP, Layer, Norm


def normalise(x: Tensor, norm: Norm) -> Tensor:
    out = x.new_empty(x.shape)
    cpu.module.normalise(cpu.machine(), _bundles(x), _norm(norm), out.data_ptr())
    return out


def pack_weights(weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    rows, size = len(weights) * BUNDLE, weights.shape[1]
    shape = rows // ROW_GROUP, (size + -size % ROTATION) // 4, ROW_GROUP, 4
    values, scales = weights.new_empty(shape, dtype=torch.int8), weights.new_empty(rows)
    sums = weights.new_empty(rows, dtype=torch.int32)
    cpu.module.pack_weights(cpu.machine(), _bundles(weights), _rows(values, scales, sums))
    return values, scales, sums


def linear(
    x: Tensor, layer: Layer, norm: Norm | None, gelu: bool, residual: Tensor | None, out: Tensor
) -> None:
    weights = _rows(layer.values, layer.scales, layer.sums), layer.bias.data_ptr(), len(layer.bias)
    after = gelu, 0 if residual is None else residual.data_ptr()
    cpu.module.linear(cpu.machine(), _bundles(x), _norm(norm), *weights, *after, out.data_ptr())


def attention(qkv: Tensor, tokens: int, heads: int, sharpness: float, out: Tensor) -> None:
    cpu.module.attention(cpu.machine(), _bundles(qkv), tokens, heads, sharpness, out.data_ptr())


def _bundles(x: Tensor) -> Any:
    return cpu.module.Bundles(x.data_ptr(), *x.shape[:2])


def _norm(norm: Norm | None) -> Any:
    if norm is None:
        return cpu.module.Norm(0, 0, 0)
    return cpu.module.Norm(norm.gain.data_ptr(), norm.shift.data_ptr(), norm.epsilon)


def _rows(values: Tensor, scales: Tensor, sums: Tensor) -> Any:
    addresses = (tensor.data_ptr() for tensor in (values, scales, sums))
    return cpu.module.ByteRows(*addresses, values.shape[1])
