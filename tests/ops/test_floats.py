"""Whole numbers make each product exact, so every set of kernels must equal torch."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from segacil_ext.ops import floats
from tests.support import threads

pytestmark = pytest.mark.usefixtures("kernels")


def whole(rows, columns, dtype=torch.float64, *, turned=False):
    values = torch.randint(-9, 10, (rows, columns)).to(dtype)
    return values.T.contiguous().T if turned else values


def with_rubbish_above(matrix):
    return matrix.tril() + torch.full_like(matrix, torch.nan).triu(1)


@given(
    sizes=st.tuples(st.integers(0, 150), st.integers(0, 40), st.integers(0, 150)),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    turned=st.tuples(st.booleans(), st.booleans()),
)
def test_a_product_of_any_shape(sizes, dtype, turned):
    left, right = (whole(*sizes[n : n + 2], dtype, turned=turned[n]) for n in (0, 1))
    assert floats.multiply(left, right).equal(left @ right)


@pytest.mark.parametrize(("width", "count"), [(1, 1), (70, 0), (129, 17), (400, 3), (600, 33)])
def test_a_symmetric_product_reads_only_the_lower_triangle(width, count):
    half, right = whole(width, width), whole(width, count, turned=True)
    with threads(3):
        product = floats.multiply_symmetric(with_rubbish_above(half + half.T), right)
    assert product.equal((half + half.T) @ right)


@pytest.mark.parametrize(("width", "count"), [(1, 1), (70, 0), (129, 17), (40, 300)])
def test_an_outer_product_writes_only_its_own_triangle(width, count):
    around, h = whole(width + 5, width + 5), whole(count, width)
    wanted = around.clone()
    wanted[2:-3, 2:-3] -= (h.T @ h).tril()
    floats.add_outer(around[2:-3, 2:-3], h, -1)
    assert around.equal(wanted)


@pytest.mark.parametrize("width", [1, 128, 300])
def test_a_cholesky_factor_solves_and_an_indefinite_matrix_is_noticed(width):
    h, right = whole(width, width), whole(width, 3)
    matrix = h.T @ h + torch.eye(width)
    factor = with_rubbish_above(matrix)
    assert floats.cholesky(factor)
    assert torch.allclose(matrix @ floats.solve(factor, right), right, atol=1e-8)
    matrix[-1, -1] = -1
    assert not floats.cholesky(matrix)


def test_matrices_that_do_not_fit_are_refused():
    with pytest.raises((ValueError, RuntimeError)):
        floats.multiply(whole(3, 4), whole(5, 3))
    with pytest.raises((ValueError, RuntimeError)):
        floats.add_outer(whole(3, 3), whole(5, 2))
