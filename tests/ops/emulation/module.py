"""A stand-in for the module `_cpu` that has driver.cpp do each call, on copies of the arrays."""

import ctypes
import struct
import subprocess
from functools import partialmethod
from typing import NamedTuple

from segacil_ext.ops.checks import ROW_DTYPES
from segacil_ext.ops.pixels import FILTERS, REACH

OPERATORS = [
    *("has_float", "quantise", "expand", "accumulate", "score"),
    *("multiply_floats", "multiply_doubles", "multiply_symmetric", "add_outer"),
    *("normalise", "pack_weights", "linear", "attention", "filter_bank", "smooth", "score_pixels"),
]
VECTOR = 4 * 32  # bytes of one feature of a bundle


class Machine(NamedTuple):
    threads: int
    has_float64: bool
    has_pairs: bool


class Features(NamedTuple):
    address: int
    dtype: int
    rows: int
    size: int
    row_stride: int
    stride: int


class Projection(NamedTuple):
    address: int
    width: int


class Matrix(NamedTuple):
    address: int
    rows: int
    columns: int
    down: int
    across: int

    def array(self, size=8):
        last = (self.rows - 1) * self.down + (self.columns - 1) * self.across
        return self.address, (last + 1) * size * bool(self.rows and self.columns)


class Bundles(NamedTuple):
    address: int
    count: int
    size: int

    def array(self, address, size):
        return address, self.count * size * VECTOR


class Norm(NamedTuple):
    gain: int
    shift: int
    epsilon: float


class ByteRows(NamedTuple):
    values: int
    scales: int
    sums: int
    words: int

    def arrays(self, rows):
        return [
            (self.values, 4 * rows * self.words),
            (self.scales, 4 * rows),
            (self.sums, 4 * rows),
        ]


class Side(NamedTuple):
    before: int
    share: int
    pixels: int
    cells: int

    def arrays(self):
        return [(self.before, 8 * self.pixels), (self.share, 4 * self.pixels)]


class Pixels(NamedTuple):
    down: Side
    across: Side
    cells: int
    projected: int
    filters: int
    size: int
    count: int


class Emulated:
    """An array is its address and its size in bytes. One whose address is 0 is sent empty."""

    Features, Projection, Bundles, Norm, ByteRows = Features, Projection, Bundles, Norm, ByteRows
    Side, Pixels, Matrix = Side, Pixels, Matrix

    def __init__(self, command, name):
        self._name = name
        self._driver = subprocess.Popen(
            [*command, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._call("has_float", Machine(1, False, False), [], [], [])
        self._has = list(map(bool, self._receive(2)))

    def close(self):
        self._driver.communicate()

    def Machine(self, name, threads):
        assert name == self._name
        return Machine(threads, *self._has)

    def quantise(self, machine, x, levels):
        self._call("quantise", machine, x[1:], [_span(x)], [(levels, x.rows * x.size)])

    def expand(self, machine, x, w, levels, *strides):
        written = Matrix(levels, x.rows, w.width, *strides).array(1)
        self._expanding("expand", machine, x, w, strides, [], [written])

    def accumulate(self, machine, x, w, labels, classes, start, gram, cross, in_pairs):
        read = [(labels, 8 * x.rows), (start * (start != gram), 8 * w.width**2)]
        sums = [(gram, 8 * w.width**2), (cross, 8 * w.width * classes)]
        self._expanding("accumulate", machine, x, w, [classes, in_pairs], read, sums)

    def score(self, machine, x, w, weight, classes, scores):
        read, written = [(weight, 8 * w.width * classes)], [(scores, 8 * x.rows * classes)]
        self._expanding("score", machine, x, w, [classes], read, written)

    def add_outer(self, machine, h, sign, lower, pitch):
        written = Matrix(lower, h.columns, h.columns, pitch, 1).array()
        numbers = [*h[1:], 0, 0, 0, pitch]
        self._call("add_outer", machine, numbers, [h.array(), (0, 0)], [written], sign)

    def normalise(self, machine, x, norm, out):
        read, written = _normed(x, norm), [x.array(out, x.size)]
        self._call("normalise", machine, x[1:], read, written, norm.epsilon)

    def pack_weights(self, machine, x, rows):
        read, written = [x.array(x.address, x.size)], rows.arrays(32 * x.count)
        self._call("pack_weights", machine, [*x[1:], rows.words], read, written)

    def linear(self, machine, x, norm, rows, bias, outputs, gelu, residual, out):
        layer = [*rows.arrays(outputs + -outputs % 32), (bias, 4 * outputs)]
        read = [*_normed(x, norm), *layer, x.array(residual, outputs)]
        numbers = [*x[1:], rows.words, outputs, gelu]
        self._call("linear", machine, numbers, read, [x.array(out, outputs)], norm.epsilon)

    def attention(self, machine, x, tokens, heads, sharpness, out):
        read, written = [x.array(x.address, x.size)], [x.array(out, x.size // 3)]
        self._call("attention", machine, [*x[1:], 0, 0, 0, tokens, heads], read, written, sharpness)

    def filter_bank(self, machine, channel, height, width, gains, out):
        read = [(channel, 4 * (height + 2 * REACH) * (width + 2 * REACH)), (gains, 4 * 2 * 6)]
        self._call("filter_bank", machine, [height, width], read, [(out, FILTERS * height * width)])

    def smooth(self, machine, scores, guide, classes, height, width, out):
        plane = 4 * height * width
        read = [(scores, classes * plane), (guide, 3 * plane)]
        self._call("smooth", machine, [height, width, classes], read, [(out, classes * plane)])

    def score_pixels(self, machine, x, w, weight, classes, scores):
        sides = x.down.pixels, x.across.pixels, x.down.cells, x.across.cells
        pixels, cells = sides[0] * sides[1], sides[2] * sides[3]
        read = [*x.down.arrays(), *x.across.arrays(), (x.cells, 4 * cells * x.size)]
        read += [(x.projected, 4 * cells * w.width), (x.filters, x.count * pixels)]
        read += [(w.address, x.count * w.width), (weight, 4 * w.width * classes)]
        numbers = [*sides, x.size, x.count, w.width, classes]
        self._call("score_pixels", machine, numbers, read, [(scores, 4 * classes * pixels)])

    def _multiply(self, what, size, machine, left, right, out):
        read, written = [left.array(size), right.array(size)], size * left.rows * right.columns
        self._call(what, machine, [*left[1:], *right[2:]], read, [(out, written)])

    multiply_floats = partialmethod(_multiply, "multiply_floats", 4)
    multiply_doubles = partialmethod(_multiply, "multiply_doubles", 8)
    multiply_symmetric = partialmethod(_multiply, "multiply_symmetric", 8)

    def _expanding(self, what, machine, x, w, numbers, read, written):
        read = [_span(x), (w.address, x.size * w.width), *read]
        self._call(what, machine, [*x[1:], w.width, *numbers], read, written)

    def _call(self, what, machine, numbers, read, written, real=0):
        pipe, numbers = self._driver.stdin, [*numbers, *[0] * (8 - len(numbers))]
        pipe.write(struct.pack("<10qd", OPERATORS.index(what), machine.threads, *numbers, real))
        for address, size in read + written:
            data = ctypes.string_at(address, size) if address else b""
            pipe.write(struct.pack("<q", len(data)) + data)
        pipe.flush()
        for address, size in written:
            ctypes.memmove(address, self._receive(size), size)

    def _receive(self, size):
        answer = self._driver.stdout.read(size)
        assert len(answer) == size, f"the driver ended with status {self._driver.wait()}"
        return answer


def _span(x):
    last = (x.rows - 1) * x.row_stride + (x.size - 1) * x.stride
    return x.address, (last + 1) * ROW_DTYPES[x.dtype].itemsize


def _normed(x, norm):
    return [x.array(x.address, x.size), (norm.gain, 4 * x.size), (norm.shift, 4 * x.size)]
