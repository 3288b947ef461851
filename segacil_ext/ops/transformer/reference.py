"""The int8 transformer's operators in plain torch: their definition, and what a GPU runs.

Each float32 operation is one that IEEE 754 rounds in only one way, and each sum is either of whole
numbers or in a fixed order. So every device gives these bits, and the CPU kernels do too.
"""

from functools import reduce

import torch
from torch import Tensor

from segacil_ext.ops.blocks import spans
from segacil_ext.ops.reference import TOP
from segacil_ext.ops.transformer.operands import (
    BUNDLE,
    KEY_BLOCK,
    ROTATION,
    ROW_GROUP,
    Layer,
    Norm,
    bundled,
    padded,
    unbundled,
)

_TINY = 2.0**-60
_SCORES_AT_A_TIME = 2**24

# Minimax polynomials, from the highest power down. csrc/cpu has the same ones.
_GELU_REACH = 3.75
_GELU_TERMS = (
    *(2.04907202e-08, -1.43170303e-06, 4.3683176e-05, -0.00076369656),
    *(0.00848782435, -0.0638680384, 0.397332519),
)
_POWER_TERMS = 30.280477, 89.3379, 127.05628


def normalise(x: Tensor, norm: Norm) -> Tensor:
    """LayerNorm over the features."""
    size = x.new_full((), x.shape[1])  # a GPU would multiply by a number's reciprocal
    centred = x - _feature_sum(x) / size
    variance = _feature_sum(centred * centred) / size + norm.epsilon
    deviation = variance.double().sqrt().float()  # a library's float32 root may be a bit off
    factor = torch.ones_like(deviation) / deviation
    return centred * factor * norm.gain[:, None] + norm.shift[:, None]


def pack_weights(weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The bytes, scales and sums of weights that are bundled with an output in each lane."""
    levels, scales = _quantise(_rotate(weights), paired=True)
    rows = levels.mT.flatten(0, 1).to(torch.int8)
    values = rows.view(-1, ROW_GROUP, rows.shape[1] // 4, 4).transpose(1, 2).contiguous()
    return values, scales.flatten(), rows.sum(1, dtype=torch.int32)


def linear(
    x: Tensor, layer: Layer, norm: Norm | None, gelu: bool, residual: Tensor | None, out: Tensor
) -> None:
    levels, scales = _quantise(_rotate(normalise(x, norm) if norm else x))
    outputs = len(layer.bias)
    y = _product(layer.rows[:outputs], levels) * scales * layer.scales[:outputs, None]
    y = y + layer.bias[:, None]
    if gelu:
        t = y.clamp(-_GELU_REACH, _GELU_REACH)
        y = y * (_polynomial(t * t, _GELU_TERMS) * t + 0.5)
    out.copy_(y if residual is None else y + residual)


def attention(qkv: Tensor, tokens: int, heads: int, sharpness: float, out: Tensor) -> None:
    """softmax(q kᵀ) v in base 2, with q kᵀ multiplied by `sharpness`."""
    lanes = tokens + -tokens % BUNDLE
    parts = unbundled(qkv, lanes).unflatten(2, (3, heads, -1))
    queries, keys, values = parts.permute(2, 0, 3, 4, 1).flatten(1, 2)  # (heads, size, lanes)
    results = [
        _attend(queries[some], keys[some, :, :tokens], values[some, :, :tokens], sharpness)
        for some in spans(len(queries), _SCORES_AT_A_TIME // lanes**2 + 1)
    ]
    out.copy_(bundled(torch.cat(results).reshape(len(parts), -1, lanes).mT))


def _attend(queries: Tensor, keys: Tensor, values: Tensor, sharpness: float) -> Tensor:
    """Each block of keys has 7-bit probabilities of its own, and a weight among the blocks."""
    queries, query_scales = _quantise(queries)
    keys, key_scales = _quantise(keys, paired=True)
    scores = _product(keys.mT, queries) * (query_scales * sharpness) * key_scales.mT
    padding = (0, 0, 0, -scores.shape[1] % KEY_BLOCK)
    scores = torch.nn.functional.pad(scores, padding, value=-torch.inf)
    scores = scores.unflatten(1, (-1, KEY_BLOCK))  # (heads, blocks, keys, queries)

    best = scores.amax(2, keepdim=True)
    odds = _power_of_two(scores - best).round()
    weights = _power_of_two(best - best.amax(1, keepdim=True))
    weights = weights / _in_order(weights * odds.sum(2, keepdim=True))[:, None]
    values, value_scales = _quantise(padded(values.mT, -2, KEY_BLOCK).unflatten(1, (-1, KEY_BLOCK)))
    return _in_order(_product(values.mT, odds) * weights * value_scales.mT)


def _feature_sum(x: Tensor) -> Tensor:
    parts = _in_order(padded(x, -2, 16).unflatten(1, (-1, 16)))
    while parts.shape[1] > 1:
        parts = torch.add(*parts.chunk(2, 1))
    return parts


def _in_order(terms: Tensor) -> Tensor:
    """The sum over axis 1, from left to right."""
    return reduce(torch.add, terms.unbind(1))


def _rotate(x: Tensor) -> Tensor:
    """Each 32 features times a Hadamard matrix of ±1, which makes them √32 times as long."""
    x = padded(x, -2, ROTATION)
    for stage in range(ROTATION.bit_length() - 1):
        a, b = x.unflatten(1, (-1, 2, 2**stage)).unbind(2)
        x = torch.stack([a + b, a - b], 2).flatten(1, 3)
    return x


def _quantise(x: Tensor, *, paired: bool = False) -> tuple[Tensor, Tensor]:
    """Whole numbers within ±127 along the last axis but one, and their scale.

    If `paired`, the sum of each two neighbours is held to 127 too, before rounding.
    """
    largest = x.abs().amax(-2, keepdim=True).clamp(min=_TINY)
    if paired:
        even, odd = padded(x, -2, 2).unflatten(-2, (-1, 2)).unbind(-2)
        largest = torch.maximum(largest, (even + odd).abs().amax(-2, keepdim=True))
    top = torch.full_like(largest, TOP)
    return (x * (top / largest)).round(), largest / top


def _product(rows: Tensor, columns: Tensor) -> Tensor:
    """Of whole numbers, and so exact in float64, which autocast and TF32 leave alone."""
    return (rows.double() @ columns.double()).float()


def _power_of_two(x: Tensor) -> Tensor:
    """127 · 2^x within 0.2%, for x ≤ 0."""
    x = x.clamp(min=-40)
    whole = x.round()
    bits = _polynomial(x - whole, _POWER_TERMS).view(torch.int32) + whole.int() * 2**23
    return bits.view(torch.float32)


def _polynomial(x: Tensor, terms: tuple[float, ...]) -> Tensor:
    return reduce(lambda total, term: total * x + term, terms[1:], torch.full_like(x, terms[0]))
