"""Two problems that a device must get right before it is trusted with a real one.

Their numbers are whole and small, so every sum is exact in float64 too, in any order, and each
result must equal the reference's to the bit.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from segacil_ext.ops import reference
from segacil_ext.ops.backend import Expanding
from segacil_ext.ops.cuda import Kernels

_CLASSES = 3

# What is compared, the device's answer, and the reference's.
_Comparison = tuple[str, Tensor, Tensor]


class Size(NamedTuple):
    rows: int
    features: int
    width: int
    largest: int  # of the features


# Ragged in every direction, with more than one tile, and more slices than the pipelines hold.
SMALL = Size(270, 70, 136, 127)

# Whole tiles off the diagonal, a second band of the triangle, and more blocks than run at once.
LARGE = Size(8192, 384, 2304, 15)


def first_mismatch(backend: Expanding, device: torch.device) -> str | None:
    """The name of the first result that `backend` gets wrong, if there is one."""
    comparisons = _comparisons(backend, device)
    return next(
        (name for name, got, wanted in comparisons if not got.cpu().equal(wanted.cpu())), None
    )


def _comparisons(backend: Expanding, device: torch.device) -> Iterator[_Comparison]:
    """The large problem's reference runs on the device too: a CPU would take seconds."""
    yield from _sums(backend, device, SMALL, torch.device("cpu"))
    if isinstance(backend, Kernels):
        yield from _products(backend, device, _draws(SMALL)[2].T.double())
    for name, got, wanted in _sums(backend, device, LARGE, device):
        yield f"large {name}", got, wanted


def _draws(size: Size) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The features, their labels, the projection and the weights."""
    generator = torch.Generator().manual_seed(0)

    def draw(largest: int, *shape: int) -> Tensor:
        return torch.randint(-largest, largest + 1, shape, generator=generator, device="cpu")

    features, labels = draw(size.largest, size.rows, size.features), draw(127, size.rows) % _CLASSES
    weight = draw(127, size.width, _CLASSES).double()
    return features.float(), labels, draw(127, size.features, size.width), weight


def _sums(
    backend: Expanding, device: torch.device, size: Size, oracle: torch.device
) -> Iterator[_Comparison]:
    def results(who: Expanding, where: torch.device, precision: str) -> list[Tensor]:
        x, y, w, phi = (tensor.to(where) for tensor in _draws(size))
        w = w.to(getattr(torch, precision))
        dtype = torch.float64 if w.is_floating_point() else torch.int64
        gram, cross = (w.new_zeros(size.width, n, dtype=dtype) for n in (size.width, _CLASSES))
        who.accumulate(x, y, w, gram, cross)
        return [gram, cross, who.score(x, w, phi)]

    for precision in ("int8", "float64"):
        names = (f"{precision} {name}" for name in ("Gram matrix", "cross-correlation", "scores"))
        got, wanted = results(backend, device, precision), results(reference, oracle, precision)
        yield from zip(names, got, wanted, strict=True)


def _products(kernels: Kernels, device: torch.device, gain: Tensor) -> Iterator[_Comparison]:
    square, moved = gain @ gain.T, gain.to(device)
    for columns in (_CLASSES, SMALL.width):  # the narrow tile and the wide one
        sums = moved.new_zeros(SMALL.width, columns)
        kernels.add_product(moved, moved[:columns], sums)
        yield "Woodbury product", sums, square[:, :columns]
    inverse = moved.new_zeros(SMALL.width, SMALL.width)
    kernels.downdate(moved, inverse)
    yield "Woodbury downdate", inverse, -square
