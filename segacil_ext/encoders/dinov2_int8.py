"""DINOv2 on the int8 operators. An image gets the same bits on every device, and in any batch.

The embedding is a hundredth of the work, and bytes would put noise into an image's flat parts. It
is done in float64, on operands that are first rounded so that its sums are exact in any order.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from segacil_ext.ops import floats
from segacil_ext.ops.devices import moved
from segacil_ext.ops.transformer import (
    Layer,
    Norm,
    attention,
    bundled,
    linear,
    normalise,
    pack,
    unbundled,
)
from segacil_ext.progress import give_way

# Of float64's 53 bits. A pixel has 19 below 8, and a patch's sum adds 10. Each of the two cubic
# blends has 13 for its shares and 1 for their overshoot.
_WEIGHT_BITS, _PIXEL_STEP, _SHARE_STEP = 24, 2.0**-16, 2.0**-13


@dataclass(frozen=True)
class _Block:
    heads: int
    norm1: Norm
    qkv: Layer
    mix: Layer
    norm2: Norm
    widen: Layer
    narrow: Layer

    def room(self, x: Tensor) -> list[Tensor]:
        """For what lies between its layers. All blocks share it: new memory costs page faults."""
        widths = len(self.qkv.bias), x.shape[1], len(self.widen.bias)
        return [x.new_empty(len(x), width, x.shape[2]) for width in widths]

    def update(self, x: Tensor, tokens: int, qkv: Tensor, mixed: Tensor, hidden: Tensor) -> None:
        linear(x, self.qkv, norm=self.norm1, out=qkv)
        attention(qkv, tokens, self.heads, out=mixed)
        linear(mixed, self.mix, residual=x, out=x)
        linear(x, self.widen, norm=self.norm2, gelu=True, out=hidden)
        linear(hidden, self.narrow, residual=x, out=x)


class Int8Network:
    """Packs the weights of dinov2.py's network, and then stands in for it."""

    @torch.no_grad()
    def __init__(self, network: Any) -> None:
        embeddings = network.embeddings
        projection, places = embeddings.patch_embeddings.projection, embeddings.position_embeddings
        self._patch = projection.stride[0]
        self._weight = _snapped(projection.weight.flatten(1)).T.contiguous()
        self._bias = projection.bias.float()
        self._first = (embeddings.cls_token + places[:, :1]).float()
        self._places = _snapped(places[0, 1:]).view(network.side, network.side, -1)
        self._last_places: tuple[tuple[int, int], Tensor] | None = None
        self._blocks = [_packed(block) for block in network.encoder.layer]
        self._norm = _norm(network.layernorm)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        tokens = torch.cat([self._first.expand(len(images), -1, -1), self._embed(images)], 1)
        x, count = bundled(tokens), tokens.shape[1]
        room = self._blocks[0].room(x)
        for block in self._blocks:
            give_way()
            block.update(x, count, *room)
        return unbundled(normalise(x, self._norm), count)

    def _embed(self, images: Tensor) -> Tensor:
        side = self._patch
        levels = (images.float() * (1 / _PIXEL_STEP)).round_()
        patches = levels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5)
        rows = patches.to(torch.float64, memory_format=torch.contiguous_format).flatten(3)
        embedded = floats.multiply(rows.flatten(0, 2), self._weight).float()
        embedded.mul_(_PIXEL_STEP).add_(self._bias)
        places = self._places_for(*rows.shape[1:3]).flatten(0, 1)
        return embedded.view(len(images), *places.shape).add_(places)

    def _places_for(self, height: int, width: int) -> Tensor:
        held = self._last_places
        if held is None or held[0] != (height, width):
            side, device = len(self._places), self._places.device
            down, across = (moved(_cubic_shares(side, n), device) for n in (height, width))
            rows = (down @ self._places.flatten(1)).view(height, side, -1)
            held = self._last_places = (height, width), (across @ rows).float()
        return held[1]


def _packed(block: Any) -> _Block:
    parts, mlp = block.attention, block.mlp
    q, k, v = parts.q_proj, parts.k_proj, parts.v_proj
    # The keys' bias adds the same to each of a query's scores, which softmax ignores. It is large,
    # and would take the keys' bits.
    bias = torch.cat([q.bias, torch.zeros_like(k.bias), v.bias])
    return _Block(
        block.heads,
        _norm(block.norm1),
        pack(torch.cat([q.weight, k.weight, v.weight]), bias),
        pack(parts.o_proj.weight, parts.o_proj.bias, block.layer_scale1.lambda1),
        _norm(block.norm2),
        pack(mlp.fc1.weight, mlp.fc1.bias),
        pack(mlp.fc2.weight, mlp.fc2.bias, block.layer_scale2.lambda1),
    )


def _norm(norm: nn.LayerNorm) -> Norm:
    return Norm(norm.weight.detach().float(), norm.bias.detach().float(), norm.eps)


def _snapped(weight: Tensor) -> Tensor:
    step = math.ldexp(1, math.frexp(float(weight.abs().max()))[1] - _WEIGHT_BITS)
    return (weight.double() * (1 / step)).round() * step


def _cubic_shares(old: int, new: int) -> Tensor:
    """The (new, old) matrix of torch's bicubic resizing: Keys' kernel, with a = -3/4."""
    shares = [[0.0] * old for _ in range(new)]
    for index, row in enumerate(shares):
        place = (index + 0.5) * old / new - 0.5
        for source in range(math.floor(place) - 1, math.floor(place) + 3):
            d = abs(place - source)
            share = (1.25 * d - 2.25) * d * d + 1 if d < 1 else ((3.75 - 0.75 * d) * d - 6) * d + 3
            row[min(max(source, 0), old - 1)] += round(share / _SHARE_STEP) * _SHARE_STEP
    return torch.tensor(shares, dtype=torch.float64)
