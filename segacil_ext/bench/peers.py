"""What a user can write in place of our kernels: h = relu(x W), and G += hᵀh.

A peer is spared Q, the checks of its input, and any way to undo a failed step.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.head import projection
from segacil_ext.ops import reference
from segacil_ext.ops.blocks import spans
from segacil_ext.ops.devices import has_bfloat16

# Rows at a time. A CPU expands few enough to stay in its caches, and adds many to spare G.
_EXPANDED_ON_CPU, _ADDED_ON_CPU, _ADDED_ON_GPU = 512, 8712, 2**16
_UNITS_ON_CPU = 64


class Matmuls:
    """`banded` computes only the lower triangle, a band of rows at a time."""

    unit = 1.0
    rest = 0.0  # see `Case`

    def __init__(
        self,
        matrix: Tensor,
        device: torch.device,
        dtype: torch.dtype,
        *,
        banded: bool = False,
        tf32: bool = False,
    ) -> None:
        width = matrix.shape[1]
        self.matrix, self.tf32 = matrix.to(device, dtype), tf32
        self.band = min(width, max(256, width // 256 * 32)) if banded else width
        self.sum_dtype = torch.promote_types(dtype, torch.float32)
        self._no_bias = self.matrix.new_zeros(width)

    def zeros(self) -> Tensor:
        return self.matrix.new_zeros((self.matrix.shape[1],) * 2, dtype=self.sum_dtype)

    def expand(self, x: Tensor) -> Tensor:
        x = x.to(self.matrix.dtype)
        if x.is_cuda and x.dtype != torch.float64:  # cuBLASLt applies the ReLU as it stores
            return torch._addmm_activation(self._no_bias, x, self.matrix)
        return (x @ self.matrix).relu_()

    def fit(self, x: Tensor, gram: Tensor) -> None:
        with _tf32(self.tf32):
            for rows in x.split(_ADDED_ON_CPU if x.is_cpu else _ADDED_ON_GPU):
                self.add(rows, gram)

    def add(self, x: Tensor, gram: Tensor) -> None:
        h = self.expand(x)
        for band in spans(len(gram), self.band):
            if h.dtype == gram.dtype:
                gram[band, : band.stop].addmm_(h[:, band].T, h[:, : band.stop])
            else:
                gram[band, : band.stop] += h[:, band].T @ h[:, : band.stop]

    def score(self, x: Tensor, weight: Tensor) -> Tensor:
        weight = weight.to(self.matrix.dtype if self.matrix.is_floating_point() else torch.float32)
        with _tf32(self.tf32):
            parts = x.split(_EXPANDED_ON_CPU if x.is_cpu else _ADDED_ON_GPU)
            return torch.cat([self.expand(rows).to(weight.dtype) @ weight for rows in parts])


class IntMm(Matmuls):
    """Our int8 precision, with both products by `torch._int_mm`."""

    def __init__(self, matrix: Tensor, device: torch.device, *, banded: bool = False) -> None:
        levels = (32 * matrix).round().clamp(-reference.TOP, reference.TOP)
        super().__init__(levels, device, torch.int8, banded=banded)
        self.unit, self.sum_dtype = projection.unit(self.matrix), torch.int64
        self._units = _padded(self.matrix.T)
        self._quantise, self._staircase = _quantised, reference.staircase

    def expand(self, x: Tensor) -> Tensor:
        levels, scale = reference.quantise(x)
        z = torch._int_mm(_padded(levels.to(torch.int8)), self._units.T)
        return reference.staircase(z[: len(x), : self.matrix.shape[1]], scale).view(torch.int8)

    def transposed(self, x: Tensor) -> Tensor:
        """hᵀ comes out of its product contiguous, as the sums want it."""
        levels, scale = self._quantise(_padded(x))
        if not x.is_cpu:
            return self._levels(self._units, levels, scale)
        h = levels.new_empty(len(self._units), len(levels))
        for units in spans(len(h), _UNITS_ON_CPU):
            h[units] = self._levels(self._units[units], levels, scale)
        return h

    def _levels(self, units: Tensor, levels: Tensor, scale: Tensor) -> Tensor:
        return self._staircase(torch._int_mm(units, levels.T), scale.view(1, -1)).view(torch.int8)

    def add(self, x: Tensor, gram: Tensor) -> None:
        units = self.transposed(x)
        for band in spans(len(units), self.band + -self.band % 32):
            target = gram[band, : band.stop]
            target += torch._int_mm(units[band], units[: band.stop].T)[: len(target), : len(gram)]


class CompiledIntMm(IntMm):
    """For a GPU. `torch.compile` fuses each of the passes before and after the expansion."""

    def __init__(self, matrix: Tensor, device: torch.device) -> None:
        super().__init__(matrix, device, banded=True)
        self._quantise = torch.compile(_quantised, dynamic=True)
        self._staircase = torch.compile(reference.staircase, dynamic=True)


class Syrk(Matmuls):
    """BLAS for both products. SciPy's adds to G in place; NumPy finds `syrk` for hᵀh by itself."""

    rest = 0.2  # OpenBLAS has threads of its own

    def expand(self, x: Tensor) -> Tensor:
        rows, matrix = x.to(self.matrix.dtype).numpy(), self.matrix.numpy()
        h = _blas("gemm", matrix)(1, matrix.T, rows.T).T if _HAS_SCIPY else rows @ matrix
        return torch.from_numpy(np.maximum(h, 0, out=h))

    def add(self, x: Tensor, gram: Tensor) -> None:
        h, sums = self.expand(x).numpy(), gram.numpy()
        if _HAS_SCIPY:  # the transposes have Fortran's order
            _blas("syrk", sums)(1, h.T, 1, sums.T, overwrite_c=True)
        else:
            sums += h.T @ h


_HAS_SCIPY = find_spec("scipy") is not None

# From W, in float64, to a peer.
Maker = Callable[[Tensor], Matmuls]


def available(device: torch.device) -> dict[str, Maker]:
    floats = {"float64": torch.float64, "float32": torch.float32}
    floats |= {"TF32": torch.float32} if device.type == "cuda" else {}
    floats |= {"bfloat16": torch.bfloat16} if has_bfloat16(device) else {}
    kinds: dict[str, Callable[..., Matmuls]] = {
        f"torch {name}": partial(Matmuls, dtype=dtype, tf32=name == "TF32")
        for name, dtype in floats.items()
    }
    peers: dict[str, Maker] = {}
    if device.type == "cpu":  # first, so that no quick case follows its rest on cold cores
        library = "SciPy" if _HAS_SCIPY else "NumPy"
        peers[f"ssyrk, from {library}"] = partial(Syrk, device=device, dtype=torch.float32)
    elif find_spec("triton"):
        peers["torch._int_mm, banded and compiled"] = partial(CompiledIntMm, device=device)
    return peers | {
        name + ", banded" * banded: partial(kind, device=device, banded=banded)
        for name, kind in (kinds | {"torch._int_mm": IntMm}).items()
        for banded in (False, True)
    }


def _quantised(x: Tensor) -> tuple[Tensor, Tensor]:
    levels, scale = reference.quantise(x)
    return levels.to(torch.int8), scale


def _blas(name: str, like: object) -> Callable[..., np.ndarray]:
    from scipy.linalg import get_blas_funcs

    function: Callable[..., np.ndarray] = get_blas_funcs(name, [like])
    return function


def _padded(matrix: Tensor) -> Tensor:
    """A GPU's `_int_mm` takes no other sizes."""
    rows, columns = (-size % 32 for size in matrix.shape)
    return (pad(matrix, (0, columns, 0, rows)) if rows or columns else matrix).contiguous()


@contextmanager
def _tf32(allowed: bool) -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high" if allowed else "highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
