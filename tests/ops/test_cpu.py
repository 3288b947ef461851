"""Every CPU kernel equals the reference to the bit, natively or under emulation."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from segacil_ext import ops
from segacil_ext.head import projection, ridge
from segacil_ext.ops import cpu, reference
from segacil_ext.ops.checks import FEATURE_DTYPES
from segacil_ext.ops.race import Race
from tests.support import fitted, rows, same, threads

pytestmark = pytest.mark.usefixtures("kernels")


def summed(backend, features, labels, matrix, classes):
    """G and Q, which do not start at zero, each with the memory around it."""
    width, sums, around = matrix.shape[1], [], []
    for columns in (width, classes):
        around.append(torch.arange(width * columns + 128).to(projection.sum_dtype(matrix)) * 2**31)
        sums.append(around[-1][64:-64].view(width, columns))
    backend.accumulate(features, labels, matrix, *sums)
    return around


def check(features, matrix, classes=3):
    levels, h = ops.quantise(features), reference.expand(features, matrix)
    assert torch.equal(levels.double(), reference.quantise(features)[0])
    assert torch.equal(ops.expand(features, matrix), h)
    assert torch.equal(ops.expand(levels, matrix), h)

    given = features, torch.randint(classes, (len(features),)), matrix, classes
    assert same(summed(ops, *given), summed(reference, *given))

    weight = ridge.snap(torch.randn(matrix.shape[1], classes, dtype=torch.float64))
    scores = ops.score(features, matrix, weight)
    assert torch.equal(scores, reference.score(features, matrix, weight))


def draw(size, width, seed=0):
    return projection.draw(size, width, "int8", seed)


@given(
    count=st.integers(0, 300),
    size=st.integers(1, 70),
    width=st.integers(1, 300),
    classes=st.integers(1, 27),
    dtype=st.sampled_from(FEATURE_DTYPES),
    seed=st.integers(0, 1000),
)
def test_any_shape_and_dtype(count, size, width, classes, dtype, seed):
    check(rows(count, size, seed=seed)[0].to(dtype), draw(size, width, seed), classes)


@pytest.mark.parametrize(
    ("count", "size", "width"), [(4099, 9, 601), (8200, 5, 33), (19, 1501, 65)]
)
def test_several_panels_blocks_and_long_rows(count, size, width):
    check(rows(count, size)[0], draw(size, width))


@pytest.mark.parametrize("likeness", [0.3, 1, 3, 30])
def test_rows_as_alike_as_neighbouring_pixels(likeness):
    """Alike rows keep some columns large for long, which is what strains 16-bit lanes."""
    regions = torch.randn(7, 1, 48) * likeness
    check((regions + torch.randn(7, 300, 48)).flatten(0, 1), draw(48, 200))


@pytest.mark.parametrize("route", ["paired", "plain", "vendor"])
@pytest.mark.parametrize(("count", "width"), [(3, 1), (150, 333), (4096 + 100, 65)])
def test_every_route_gives_the_same_sums(route, count, width, monkeypatch):
    """With one feature, h takes 0 and every level up to 127, side by side."""
    route = route if route != "paired" or cpu.machine().has_pairs else "plain"
    monkeypatch.setattr(cpu, "_race", lambda *_: Race([route]))
    matrix = torch.randint(-127, 128, (1, width), dtype=torch.int8)
    matrix[0, ::5] = 127
    given = torch.randn(count, 1), torch.randint(3, (count,)), matrix, 3
    assert same(summed(ops, *given), summed(reference, *given))


@pytest.mark.parametrize("runner", ["avx512", "avx2", "portable"], indirect=True)
@pytest.mark.parametrize("quads", [2, 4, 8])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("rare", [1, -1])
def test_runs_on_either_side_of_the_16_bit_bound(quads, sign, rare):
    """With one feature a column has two levels, and Cauchy-Schwarz is an equality.

    One run holds the rare rows. Each strip has a level of its own, so tiles step over the bound.
    """
    hands = 16
    features = torch.full((32, hands), -float(rare))
    features[: 4 * quads, 3] = rare
    levels = torch.arange(30, 128, 5).repeat_interleave(32)
    check(features.view(-1, 1), torch.cat([levels, sign * levels])[None].to(torch.int8))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T.contiguous().T,
        lambda x: x.repeat(2, 3)[1::2, 2::3],
        lambda x: x[:1].expand(50, -1),
        lambda x: x[:, :1].expand(-1, 12),
        lambda x: torch.complex(x, x).conj().imag,
    ],
    ids=["transposed", "sliced", "one row", "one column", "lazily negated"],
)
def test_any_strides(view):
    check(view(rows(50)[0]), draw(12, 40))


@pytest.mark.parametrize("dtype", FEATURE_DTYPES)
def test_zero_tiny_and_huge_rows(dtype):
    limits = torch.finfo(dtype)
    unit = torch.rand(20, 12, dtype=torch.float64) * 2 - 1
    scales = (0, limits.tiny * limits.eps * 4, limits.tiny * 2, limits.max)
    check(torch.cat([unit * scale for scale in scales]).to(dtype), draw(12, 40))


def test_bytes_that_are_not_quantised_rows_count_as_any_other_numbers():
    features = torch.randint(-128, 128, (200, 12), dtype=torch.int8)
    features[::3, 0], features[1::3] = 127, features[1::3] // 4
    check(features, draw(12, 40))


@pytest.mark.parametrize(("count", "width"), [(0, 9), (5, 70), (4200, 130)])
def test_a_sum_may_start_from_another_matrix(precision, count, width):
    features, labels = torch.randint(-9, 10, (count, 7)).float(), torch.randint(3, (count,))
    matrix = draw(7, width).to(getattr(torch, precision))
    start, gram, cross = (
        torch.randint(2**40, (width, columns)).to(projection.sum_dtype(matrix))
        for columns in (width, width, 3)
    )
    expected, before = start.tril() + gram.triu(1), start.clone()
    reference.accumulate(features, labels, matrix, expected, cross.clone())
    ops.accumulate(features, labels, matrix, gram, cross, start)
    assert same((gram, start), (expected, before))


def test_ties_round_to_even():
    halves = torch.arange(-254, 255, dtype=torch.float64)
    check(torch.stack([halves, torch.full_like(halves, 254)], 1), draw(2, 64))
    # z c = 127 W / 128 is 63.5 for W = 64.
    assert ops.expand(torch.ones(1, 1), torch.tensor([[64]], dtype=torch.int8)).item() == 64


def test_saturated_sums_past_the_int32_bound():
    count, matrix = 140_001, torch.full((16, 37), 127, dtype=torch.int8)
    matrix[:, 1::3] = -127  # h = 0 beside h = 127: the widest pair
    gram, cross = torch.zeros(37, 37, dtype=torch.int64), torch.zeros(37, 1, dtype=torch.int64)
    ops.accumulate(
        torch.ones(count, 16), torch.zeros(count, dtype=torch.int64), matrix, gram, cross
    )
    h = 127 * (matrix[0] > 0)
    assert gram.max() > 2**31
    assert same((gram, cross), (count * h.outer(h).tril(), count * h[:, None]))


def test_the_longest_saturated_row():
    """Biased for an unsigned multiply, the columns reach 255 and 1."""
    signs = torch.tensor([1, -1, 1])
    check(signs[:, None].float().expand(-1, 2**17), (127 * signs).to(torch.int8).repeat(2**17, 1))


@pytest.mark.parametrize("count", [1, 3, 7])
def test_any_thread_count(count):
    with threads(count):
        check(rows(130)[0], draw(12, 300))


@pytest.mark.parametrize(("count", "width"), [(0, 5), (1, 1), (17, 8), (100, 67), (531, 300)])
def test_float64_sums_of_whole_numbers_are_exact(count, width):
    features, labels = torch.randint(-9, 10, (count, 7)).float(), torch.randint(3, (count,))
    matrix = draw(7, width).double()
    assert same(*(summed(backend, features, labels, matrix, 3) for backend in (ops, reference)))


def test_a_head_learns_the_same_bits_on_any_kernels():
    batches = [rows(count, seed=count) for count in (1, 33, 700)]
    head = fitted(*batches)
    h = reference.expand(torch.cat([features for features, _ in batches]), draw(12, 70)).long()
    assert torch.equal(head.gram, h.T @ h)
