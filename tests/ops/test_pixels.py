"""The kernels of pixel rows equal their reference, and that does what it says."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from segacil_ext.ops import pixels as ops
from segacil_ext.ops import reference as head_reference
from segacil_ext.ops.pixels import REACH, Axis, cells_under, reference
from tests.support import relative_error, threads

on_every_set = pytest.mark.usefixtures("kernels")
CPU = torch.device("cpu")

WHOLE = [(254, 57)] * 6


def operands(size=(30, 40), stride=14, first=0, features=9, filters=26, width=70, classes=3):
    pixels = [slice(first, first + side) for side in size]
    under = [cells_under(part, 1 / stride, -(-part.stop // stride)) for part in pixels]
    return (
        30 * torch.randn(*(part.stop - part.start for part in under), features),
        torch.randint(-127, 128, (filters, *size), dtype=torch.int8),
        *(Axis.of(p, 1 / stride, c, CPU) for p, c in zip(pixels, under, strict=True)),
        (32 * torch.randn(features + filters, width)).clamp(-127, 127).to(torch.int8),
        torch.randn(width, classes, dtype=torch.float64),
    )


@on_every_set
@pytest.mark.parametrize("size", [(1, 1), (3, 37), (40, 70)])
@pytest.mark.parametrize("contrast", [1, 0.01])
def test_the_filters_have_the_same_bytes_everywhere(size, contrast):
    channels = (torch.rand(2, *(side + 2 * REACH for side in size)) - 0.5) * contrast
    channels[0] = channels[0].sign() * 0.5 * contrast
    for gains in (WHOLE, [(250 - 40 * n, 9 + 10 * n) for n in range(6)]):
        assert ops.filter_bank(channels, gains).equal(reference.filter_bank(channels, gains))


def test_the_levels_are_gaussians_and_a_ridge_has_one_curvature():
    line = torch.full((1, 41 + 2 * REACH, 41 + 2 * REACH), -0.5)
    line[..., REACH + 18 : REACH + 23] = 0.5
    filters = ops.filter_bank(line, WHOLE).int()
    for scale, sigma in enumerate([1, 2.2, 4.6, 9.2, 18.5]):
        level, _, gradient, larger, smaller = filters[1 + 5 * scale :][:5, 20]
        blurred = gaussian_filter(line[0].numpy(), sigma)[REACH, REACH:-REACH]
        np.testing.assert_allclose(level / 254, blurred, atol=0.02)
        assert (gradient[20], larger[20]) == (0, 0)
        assert smaller[20] < -10 < 0 < gradient[17]


@on_every_set
@settings(max_examples=12)
@given(
    size=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    stride=st.sampled_from([1, 2, 7, 8, 14, 32]),
    first=st.integers(0, 50),
    features=st.integers(1, 40),
    filters=st.sampled_from([1, 26, 78]),
    width=st.integers(1, 100),
    classes=st.integers(1, 12),
)
def test_fused_scores_of_any_shape(**shape):
    given = operands(**shape)
    torch.testing.assert_close(ops.score(*given), reference.score(*given), atol=0.01, rtol=1e-4)


@on_every_set
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_bytes_do_not_saturate(sign):
    cells, filters, down, across, projection, weight = operands(filters=78)
    filters.fill_(127 * sign)
    projection[9:] = (127 * sign * (1 - 2 * (torch.arange(78) > 39)))[:, None]
    given = cells, filters, down, across, projection, weight
    assert relative_error(ops.score(*given), reference.score(*given)) < 1e-5


@on_every_set
@pytest.mark.parametrize("size", [(1, 1), (2, 9), (33, 17), (40, 33), (19, 300)])
@pytest.mark.parametrize("classes", [1, 5])
def test_smoothing_has_the_same_bits_everywhere(size, classes):
    scores, picture = torch.randn(classes, *size), torch.rand(3, *size) * 0.2
    assert torch.equal(ops.smooth(scores, picture), reference.smooth(scores, picture))


def test_threads_change_no_bit():
    given = operands((100, 90))
    with threads(1):
        alone = ops.score(*given)
    with threads(3):
        assert torch.equal(ops.score(*given), alone)


def test_fused_scores_are_those_of_the_rows_but_for_rounding():
    cells, filters, down, across, projection, weight = given = operands()
    rows = torch.cat([across.blend(down.blend(cells, 0), 1), filters.movedim(0, -1)], 2)
    rounded = head_reference.score(rows.flatten(0, 1), projection, weight)
    assert relative_error(ops.score(*given).flatten(1).T, rounded) < 0.03


def test_pixels_beyond_the_cells_never_reach_a_kernel():
    cells, *rest = operands()
    with pytest.raises(ValueError, match="must lie among the cells"):
        ops.score(cells[:1], *rest)
    with pytest.raises(ValueError, match="margin"):
        ops.filter_bank(torch.zeros(1, 2 * REACH, 500), WHOLE)
    with pytest.raises(ValueError, match="picture"):
        ops.smooth(torch.zeros(2, 9, 9), torch.zeros(3, 9, 8))
