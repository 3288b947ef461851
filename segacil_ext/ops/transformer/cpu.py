"""The transformer's operators on the CPU kernels. `library` has checked every tensor."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from segacil_ext.ops import cpu
from segacil_ext.ops.race import Race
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
    arguments = cpu.machine(), _bundles(x), _norm(norm), *weights, *after, out.data_ptr()
    if not cpu.has_amx():
        cpu.module.linear(*arguments)
        return
    with _race(len(x), layer.values.shape, torch.get_num_threads()).turn() as route:
        if route == "vendor":
            cpu.module.linear_through(_Vendor(layer), *arguments)
        else:
            cpu.module.linear(*arguments)


def attention(qkv: Tensor, tokens: int, heads: int, sharpness: float, out: Tensor) -> None:
    cpu.module.attention(cpu.machine(), _bundles(qkv), tokens, heads, sharpness, out.data_ptr())


class _Vendor:
    """The `Multiply` of csrc/cpu/transformer.h. It holds the products while they are read."""

    def __init__(self, layer: Layer) -> None:
        self._weights = layer.rows

    def __call__(self, columns: memoryview) -> int:
        size = self._weights.shape[1]
        words = torch.frombuffer(columns, dtype=torch.int32).view(-1, size // 4, BUNDLE)
        tokens = words.mT.contiguous().view(torch.int8).view(-1, size) ^ -128  # x86's bias
        self._products = torch._int_mm(self._weights, tokens.T).contiguous()
        return self._products.data_ptr()


@lru_cache(maxsize=64)
def _race(*conditions: object) -> Race:
    return Race(["kernel", "vendor"])


def _bundles(x: Tensor) -> Any:
    return cpu.module.Bundles(x.data_ptr(), *x.shape[:2])


def _norm(norm: Norm | None) -> Any:
    if norm is None:
        return cpu.module.Norm(0, 0, 0)
    return cpu.module.Norm(norm.gain.data_ptr(), norm.shift.data_ptr(), norm.epsilon)


def _rows(values: Tensor, scales: Tensor, sums: Tensor) -> Any:
    addresses = (tensor.data_ptr() for tensor in (values, scales, sums))
    return cpu.module.ByteRows(*addresses, values.shape[1])
