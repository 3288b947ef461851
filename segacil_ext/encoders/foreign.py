"""A network from another library, whose grid is found out by trying it."""

import math
from collections import Counter
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.frozen import frozen
from segacil_ext.encoders.preprocessing import Preprocessing

# As for DINOv2 and DeepLabv3: attention's cost grows with the square of the pixels.
_MOST_PIXELS = {"tokens": 700**2, "channels first": 1024**2, "channels last": 1024**2}
_PROBES = 5


class ForeignEncoder(Encoder):
    """Its architecture also holds the "layout" of its output, its "stride" and its "prefix": the
    number of tokens, such as a class token, that come before those of the patches."""

    def output(self, images: Tensor) -> Tensor:
        """The last layer's, as the network has it."""
        raise NotImplementedError

    def embedded(self, images: Tensor) -> Tensor:
        """Its tokens, as early as they can be had."""
        return self.output(images)

    def features(self, images: Tensor) -> Tensor:
        output, known = self.output(images), self.spec.architecture
        if known["layout"] != "tokens":
            return output if known["layout"] == "channels first" else output.movedim(-1, 1)
        grid = [side // known["stride"] for side in images.shape[2:]]
        features: Tensor = output.narrow(1, known["prefix"], grid[0] * grid[1]).mT.unflatten(
            2, grid
        )
        return features

    def measured(self, side: int, patch: int | None = None) -> Self:
        """Completes the spec, given the side of the squares that the network was trained on."""
        try:
            first = self._try(side, side)
        except Exception as error:  # another library's, for a network that wants other input
            raise self._refusal(f"it cannot run on one {side} × {side} image ({error})") from error
        if not isinstance(first, Tensor) or first.ndim not in (3, 4):
            raise self._refusal("it gives neither a feature map nor tokens")
        if not torch.allclose(first, self._try(side, side), rtol=1e-3, atol=1e-3):
            raise self._refusal("it shuffles or drops patches at random")
        if first.ndim == 3:
            layout, cells, size = "tokens", math.isqrt(first.shape[1]), first.shape[2]
            # Many other tokens, as YOLOS has, would pass for one more row of patches.
            cells = min(cells, side // patch) if patch else cells
        elif first.shape[2] == first.shape[3]:
            layout, cells, size = "channels first", first.shape[2], first.shape[1]
        else:
            layout, cells, size = "channels last", first.shape[2], first.shape[3]
        stride, others = round(side / cells), first.shape[1] - cells**2 if first.ndim == 3 else 0
        if cells < 2 or (layout == "tokens" and side // stride != cells):
            raise self._refusal("its output is no grid over the image")

        try:
            larger = self._try((cells + 1) * stride, (cells + 2) * stride)
        except (AssertionError, RuntimeError, ValueError):  # how each library insists on its size
            sizes = Preprocessing(max(side, 32) ** 2, side=side)
        else:
            if layout == "tokens" and larger.shape[1] != others + (cells + 1) * (cells + 2):
                raise self._refusal("its tokens are not the patches of the image")
            sizes = Preprocessing(max(_MOST_PIXELS[layout], side**2), min(side, 224) ** 2, stride)
        prefix = self._prefix(side, stride, others) if others else 0
        known = self.spec.architecture | {"layout": layout, "stride": stride, "prefix": prefix}
        self.spec = replace(self.spec, architecture=known, out_features=size, preprocessing=sizes)
        return self

    def _prefix(self, side: int, stride: int, others: int) -> int:
        """How many of the other tokens come first. A change to a patch moves its own most."""
        cells, votes, image = side // stride, Counter[int](), _noise(side, side)
        with frozen(self, image.device):
            before = self.embedded(image)[0]
            for patch in torch.linspace(0, cells**2 - 1, _PROBES).long().tolist():
                y, x = (stride * own for own in divmod(patch, cells))
                changed = image.clone()
                changed[..., y : y + stride, x : x + stride] *= -3
                votes[int((self.embedded(changed)[0] - before).norm(dim=1).argmax()) - patch] += 1
        ((prefix, count),) = votes.most_common(1)
        if count < 2 or not 0 <= prefix <= others:
            raise self._refusal("its patches cannot be told from its other tokens")
        return prefix

    def _try(self, height: int, width: int) -> Tensor:
        image = _noise(height, width)
        with frozen(self, image.device):
            return self.output(image)

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(f"{self.name} cannot be an encoder: {reason}")


def _noise(height: int, width: int) -> Tensor:
    return torch.randn(1, 3, height, width, generator=torch.Generator().manual_seed(0))
