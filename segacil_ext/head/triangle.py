"""Symmetric matrices held as their lower triangle, with zeros above it."""

import mmap
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from segacil_ext.ops import floats
from segacil_ext.ops.blocks import BAND, spans

Term = tuple[Tensor, int]  # a matrix, and 1 or -1

_TRANSPOSED_ROWS = 64  # few enough to stay in the cache


def zeros(width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """On the CPU they take no memory until they are written to, and next to no time to read."""
    if device.type != "cpu":
        return torch.zeros(width, width, dtype=dtype, device=device)
    # NumPy asks for huge pages and leaves the zeroing to the system.
    return torch.from_numpy(np.zeros((width, width), np.int64)).view(dtype)


class Spare:
    """Keeps the memory of the G that a head last let go, for its next step or solve.

    A step builds the next G beside the head's, so that a failure changes nothing. New memory for
    that costs as much as thousands of rows, in page faults.
    """

    def __init__(self) -> None:
        self._free: deque[mmap.mmap] = deque(maxlen=1)

    def take(self, width: int) -> Tensor:
        """An int64 matrix whose lower triangle the caller must write in full."""
        try:
            memory = self._free.pop()
        except IndexError:
            memory = _small_pages(width)
        array = np.frombuffer(memory, np.int64)  # it lives as long as any view of the tensor
        weakref.finalize(array, _give_back, weakref.ref(self._free), memory).atexit = False
        return torch.from_numpy(array).view(width, width)

    def release(self) -> None:
        self._free.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Spare, ()


def total(terms: Sequence[Term], *, in_place: bool = False) -> Tensor:
    """The terms' sum: in the first one's memory if `in_place`, or if it is the only one."""
    (first, first_sign), *others = terms
    if not others and first_sign == 1:
        return first
    result = first if in_place else _blank(len(first), first.dtype, first.device)
    for band in spans(len(first), BAND):
        part = result[band, : band.stop]
        if not in_place or first_sign != 1:
            torch.mul(first[band, : band.stop], first_sign, out=part)
        for matrix, sign in others:
            part.add_(matrix[band, : band.stop], alpha=sign)
    return result


def extremes(lower: Tensor) -> tuple[float, float]:
    bands = [torch.stack(lower[b, : b.stop].aminmax()) for b in spans(len(lower), BAND)]
    low, high = torch.cat(bands).aminmax()
    return float(low), float(high)


def symmetric(lower: Tensor) -> Tensor:
    """A full copy, made without a second matrix of scratch."""
    full = zeros(len(lower), lower.dtype, lower.device)
    for band in spans(len(full), BAND):
        full[band, : band.stop] = lower[band, : band.stop]
        full[: band.start, band] = full[band, : band.start].T
        full[band, band] += full[band, band].tril(-1).T
    return full


def to_factorise(lower: Tensor, factor: float = 1, spare: Spare | None = None) -> Tensor:
    """A float64 multiple, which lies as `floats.cholesky` wants it."""
    if floats.has_kernels(lower):  # they leave the zeros above the diagonal, as a G needs them
        copy = (spare or Spare()).take(len(lower)).view(torch.float64)
    else:
        copy = zeros(len(lower), torch.float64, lower.device).mT
    for band in spans(len(copy), _TRANSPOSED_ROWS):
        copy[band, : band.stop].copy_(lower[band, : band.stop]).mul_(factor)
    return copy


def pack(lower: Tensor, *, narrow: bool = False) -> Tensor:
    """The rows, each up to its diagonal, end to end. If `narrow`, in int32 where that is enough."""
    array, width, dtype = lower.cpu().numpy(), len(lower), lower.dtype
    if narrow and dtype == torch.int64:
        unsigned = array.view(np.uint64)
        is_small = all(unsigned[band, : band.stop].max() < 2**31 for band in spans(width, BAND))
        dtype = torch.int32 if is_small else dtype
    packed = torch.empty(width * (width + 1) // 2, dtype=dtype)
    np.concatenate([row[: i + 1] for i, row in enumerate(array)], out=packed.numpy())
    return packed


def unpack(packed: Tensor, width: int, spare: Spare | None = None) -> Tensor:
    if packed.shape != (width * (width + 1) // 2,):
        raise ValueError(f"a triangle of shape {tuple(packed.shape)} does not fit width {width}")
    if packed.dtype not in (torch.int32, torch.int64, torch.float64):
        raise ValueError(f"a triangle must be int32, int64 or float64, not {packed.dtype}")
    dtype = torch.promote_types(packed.dtype, torch.int64)
    if spare and packed.is_cpu:
        lower = spare.take(width).view(dtype)
    else:
        lower = _blank(width, dtype, packed.device)
    for i, row in enumerate(packed.split(list(range(1, width + 1)))):
        lower[i, : i + 1] = row
    return lower


def _blank(width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Zeros whose lower triangle is about to be written."""
    if device.type != "cpu":
        return zeros(width, dtype, device)
    return torch.frombuffer(_small_pages(width), dtype=dtype).view(width, width)


def _small_pages(width: int) -> mmap.mmap:
    """A huge page spans whole rows. With small ones, the upper triangle is never given memory."""
    try:
        memory = mmap.mmap(-1, 8 * width**2, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"there is no memory for sums of width {width}") from error
    with suppress(AttributeError, OSError):  # only Linux has the choice
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return memory


def _give_back(free: "weakref.ref[deque[mmap.mmap]]", memory: mmap.mmap) -> None:
    if (kept := free()) is not None:
        kept.append(memory)
