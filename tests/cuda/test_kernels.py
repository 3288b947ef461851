"""The CUDA kernels give what the reference gives on the CPU: in int8, to the bit."""

import pytest
import torch

from segacil_ext import ops
from segacil_ext.head import projection, ridge
from segacil_ext.ops import blocks, reference, trial
from segacil_ext.ops.checks import FEATURE_DTYPES
from tests.support import relative_error, rows


def assert_matches(got, wanted, exact):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    if exact or not wanted.any():
        assert torch.equal(got.cpu(), wanted)
    else:
        assert relative_error(got.cpu(), wanted) < 1e-14


def check(device, features, matrix, labels=None, classes=3):
    """All three operators. The sums start at random values, above the diagonal too."""
    exact, width = matrix.dtype == torch.int8, matrix.shape[1]
    labels = torch.arange(len(features)) % classes if labels is None else labels
    start = [
        torch.randint(1000, (width, size)).to(projection.sum_dtype(matrix))
        for size in (width, classes)
    ]
    weight = ridge.snap(torch.randn(width, classes, dtype=torch.float64))
    wanted, got = [t.clone() for t in start], [t.to(device, copy=True) for t in start]
    x, w = features.to(device), matrix.to(device)
    features = features.cpu()

    reference.accumulate(features, labels, matrix, *wanted)
    ops.accumulate(x, labels.to(device), w, *got)
    wanted += reference.expand(features, matrix), reference.score(features, matrix, weight)
    got += ops.expand(x, w), ops.score(x, w, weight.to(device))
    for pair in zip(got, wanted, strict=True):
        assert_matches(*pair, exact)
    assert torch.equal(got[0].cpu().triu(1), start[0].triu(1))


def draw(size, width, precision="int8"):
    return projection.draw(size, width, precision, 0)


@pytest.mark.parametrize(
    ("count", "size", "width"),
    [
        (1, 1, 1),
        (7, 3, 9),
        (128, 64, 128),  # exactly one tile
        (129, 65, 129),  # and one more of everything
        (63, 17, 257),  # past the int8 Gram tile
        (1201, 5, 31),  # slices of rows for more than two laps of any ring
        (9, 331, 33),  # the same of features
    ],
)
def test_ragged_shapes(device, precision, count, size, width):
    check(device, rows(count, size)[0], draw(size, width, precision))


def test_several_tiles_down_and_across(device, precision):
    count, size = (260, 270) if precision == "int8" else (130, 20)
    check(device, rows(count, size)[0], draw(size, 390, precision))


def test_no_rows_and_no_classes(device, precision):
    matrix = draw(12, 20, precision)
    check(device, torch.ones(0, 12), matrix)
    nothing = torch.ones(20, 0, dtype=torch.float64, device=device)
    assert ops.score(torch.ones(5, 12, device=device), matrix.to(device), nothing).shape == (5, 0)


def test_several_panels(device, monkeypatch, precision):
    monkeypatch.setattr(blocks, "_GPU_PANEL_BYTES", 1)
    features, labels = rows(300)
    check(device, features, draw(12, 20, precision), labels, 4)


@pytest.mark.parametrize("classes", [1, 12, 33, 150])
def test_any_number_of_classes(device, precision, classes):
    features, labels = rows(140, classes=classes)
    check(device, features, draw(12, 40, precision), labels, classes)


@pytest.mark.parametrize("scale", [0, 1e-250, 1, 1e300])
def test_int8_scores_keep_all_of_float64s_precision(device, loop, scale):
    """These weights are not snapped, and each class has a size of its own."""
    features, matrix = rows(20)[0], draw(12, 70)
    weight = torch.randn(70, 9, dtype=torch.float64) * scale * 0.01 ** torch.arange(9)
    got = ops.score(*(tensor.to(device) for tensor in (features, matrix, weight))).cpu()
    slack = 1e-15 * reference.score(features, matrix, weight.abs())
    assert ((got - reference.score(features, matrix, weight)).abs() <= slack).all()


@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_a_weight_that_is_not_finite_shows_in_its_class_alone(device, fault):
    weight = torch.ones(70, 3, dtype=torch.float64)
    weight[5, 1] = fault
    scores = ops.score(*(tensor.to(device) for tensor in (rows(20)[0], draw(12, 70), weight)))
    assert scores.isfinite().tolist() == [[True, False, True]] * 20


def test_very_many_classes(device):
    features, labels = rows(70, classes=3)
    matrix, labels = draw(12, 2), torch.tensor([1, 4095, 2500])[labels]
    sums = [torch.zeros(2, size, dtype=torch.int64) for size in (2, 4096)]
    got = [t.to(device, copy=True) for t in sums]
    ops.accumulate(features.to(device), labels.to(device), matrix.to(device), *got)
    sums[1].index_add_(1, labels, reference.expand(features, matrix).T.long())
    assert torch.equal(got[1].cpu(), sums[1])


@pytest.mark.parametrize("count", [0, 300])
def test_a_start_takes_the_place_of_the_triangle(device, monkeypatch, precision, count):
    monkeypatch.setattr(blocks, "_GPU_PANEL_BYTES", 1)
    (features, labels), matrix = rows(count), draw(12, 21, precision)
    start, gram, cross = (
        torch.randint(1000, (21, size)).to(projection.sum_dtype(matrix)) for size in (21, 21, 4)
    )
    given = [t.to(device, copy=True) for t in (features, labels, matrix, gram, cross, start)]
    ops.accumulate(*given)
    gram = gram.triu(1) + start.tril()
    reference.accumulate(features, labels, matrix, gram, cross)
    assert_matches(given[3], gram, exact=precision == "int8")
    assert torch.equal(given[5].cpu(), start)


@pytest.mark.parametrize("dtype", FEATURE_DTYPES)
def test_every_feature_type_and_stride(device, precision, dtype):
    matrix, whole = draw(13, 20, precision), rows(60, 41)[0].to(device, dtype)
    check(device, whole[1::2, 1:40:3], matrix)
    check(device, whole[:13].T, matrix)  # channels first
    check(device, whole[:1, :13].expand(5, 13), matrix)


@pytest.mark.parametrize("dtype", FEATURE_DTYPES)
def test_zero_subnormal_and_huge_rows(device, dtype):
    limits, unit = torch.finfo(dtype), rows(3)[0].double().tanh()
    scales = 0, limits.smallest_normal / 8, limits.smallest_normal, limits.max
    check(device, torch.cat([unit * scale for scale in scales]).to(dtype), draw(12, 40))


def test_ties_round_to_even(device, loop):
    halves = torch.arange(-254, 255, dtype=torch.float64)
    check(device, torch.stack([halves, torch.full_like(halves, 254)], 1), draw(2, 64))
    # With 16 equal features, z c is 127 / 512 of W's column sum: 63.5 at 256.
    check(device, torch.ones(1, 16), torch.arange(-127, 128, dtype=torch.int8).repeat(16, 1))


def test_an_operand_at_an_odd_address(device):
    left = torch.randint(9, (8 * 8 + 1,)).double().to(device)[1:].view(8, 8)
    h, labels = torch.rand(3, 8).double(), torch.zeros(3, dtype=torch.int64)
    left.copy_(torch.eye(8))
    wanted = torch.eye(8).double(), torch.zeros(8, 1).double()
    ops.woodbury(h.to(device), labels.to(device), left, wanted[1].to(device, copy=True))
    reference.woodbury(h, labels, *wanted)
    assert_matches(left, wanted[0], exact=False)


@pytest.mark.parametrize(
    ("count", "width", "classes"), [(1, 1, 1), (5, 67, 3), (32, 64, 33), (70, 136, 21)]
)
def test_woodbury(device, count, width, classes):
    old, h = torch.rand(2 * width, width).double(), torch.rand(count, width).double()
    inverse = torch.linalg.inv(old.T @ old + torch.eye(width))
    wanted = ((inverse + inverse.T) / 2).contiguous(), torch.randn(width, classes).double()
    got, labels = [t.to(device, copy=True) for t in wanted], torch.randint(classes, (count,))
    assert reference.woodbury(h, labels, *wanted)
    assert ops.woodbury(h.to(device), labels.to(device), *got)
    assert torch.equal(got[0], got[0].T)
    for result, truth in zip(got, wanted, strict=True):
        assert relative_error(result.cpu(), truth) < 1e-13


@pytest.mark.parametrize("scale", [-1.0, 1e12])
def test_woodbury_says_when_it_was_not_accurate(device, scale):
    h, weight = (torch.ones(8, n, dtype=torch.float64, device=device) for n in (8, 1))
    inverse = scale * torch.eye(8, dtype=torch.float64, device=device)
    assert not ops.woodbury(h, torch.zeros(8, dtype=torch.int64, device=device), inverse, weight)


@pytest.mark.parametrize("label", [-1, 3, 2**32])
def test_a_label_out_of_range_is_refused_and_is_never_an_address(device, kernels, label):
    features, labels = torch.ones(2, 4, device=device), torch.tensor([1, label], device=device)
    matrix = torch.full((4, 5), 127, dtype=torch.int8, device=device)
    gram, cross = (torch.zeros(5, size, dtype=torch.int64, device=device) for size in (5, 3))
    with pytest.raises(ValueError, match=r"labels must lie in \[0, 3\)"):
        ops.accumulate(features, labels, matrix, gram, cross)
    with pytest.raises(ValueError, match=r"labels must lie in \[0, 3\)"):
        ops.woodbury(gram[:2].double(), labels, gram.double(), cross.double())
    assert not gram.any()
    kernels.accumulate(features, labels, matrix, gram, cross)
    assert cross.tolist() == [[0, 127, 0]] * 5


def test_the_small_and_large_trials_of_first_use_pass(device, kernels, loop, monkeypatch):
    if device.type == "cpu":  # the runner would take minutes
        monkeypatch.setattr(trial, "LARGE", trial.LARGE._replace(rows=40, features=9, width=20))
    assert trial.first_mismatch(kernels, device) is None


def test_large_saturated_sums_pass_the_int32_bound(device, loop):
    count, matrix = 140_001, torch.full((4, 3), 127, dtype=torch.int8, device=device)
    matrix[:, 1] = -127
    gram, cross = (torch.zeros(3, size, dtype=torch.int64, device=device) for size in (3, 1))
    labels = torch.zeros(count, dtype=torch.int64, device=device)
    ops.accumulate(torch.ones(count, 4, device=device), labels, matrix, gram, cross)
    h = torch.tensor([127, 0, 127])
    assert gram.max() > 2**31
    assert torch.equal(gram.cpu(), count * h.outer(h).tril())
    assert torch.equal(cross.cpu(), count * h[:, None])


def test_large_saturated_rows_fill_an_int32(device):
    matrix = torch.tensor([127, -127], dtype=torch.int8).repeat(2**17, 1)
    levels = ops.expand(torch.ones(1, 2**17, device=device), matrix.to(device))
    assert levels.tolist() == [[127, 0]]


def test_large_saturated_scores_pass_the_int32_bound(device, loop):
    """The weight has a digit of -128."""
    matrix = torch.full((4, 140_001), 127, dtype=torch.int8, device=device)
    weights = torch.full((140_001, 1), 127 / 128, dtype=torch.float64)
    scores = ops.score(torch.ones(1, 4, device=device), matrix, weights.to(device))
    assert scores.item() == 127 * weights.sum().item()


@pytest.mark.parametrize("strides", [(2**30 + 1, 1), (1, 2**30 + 1)])
def test_large_offsets_pass_the_int32_bound(device, strides):
    """Only nine values of the 4 GiB are touched."""
    storage = torch.empty(2**31 + 5, dtype=torch.float16, device=device)
    features, matrix = storage.as_strided((3, 3), strides).copy_(rows(3, 3)[0]), draw(3, 20)
    levels = ops.expand(features, matrix.to(device))
    assert torch.equal(levels.cpu(), reference.expand(features.cpu(), matrix))


@pytest.mark.parametrize("width", [2048, 2049, 4500])
def test_large_triangles_get_each_tile_once(device, kernels, precision, width):
    """Tiles are numbered in bands of 2,048 rows."""
    features, labels = torch.randint(-9, 10, (5, 4)).float(), torch.zeros(5, dtype=torch.int64)
    matrix = draw(4, width).to(torch.int8 if precision == "int8" else torch.float64)
    h = reference.expand(features, matrix).double()
    dtype = projection.sum_dtype(matrix)
    gram, cross = (torch.zeros(width, size, dtype=dtype, device=device) for size in (width, 1))
    ops.accumulate(features.to(device), labels.to(device), matrix.to(device), gram, cross)
    square = h.T @ h
    assert torch.equal(gram.cpu().double(), square.tril())
    if precision == "float64":
        kernels.downdate(h.T.to(device), gram)
        assert not gram.any()
