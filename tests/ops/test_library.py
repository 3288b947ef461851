import pytest
import torch

from segacil_ext import ops
from segacil_ext.head import projection
from tests.support import rows


def arguments(precision="int8"):
    features, labels = rows(9)
    matrix = projection.draw(12, 20, precision, 0)
    dtype = projection.sum_dtype(matrix)
    return {
        "features": features,
        "labels": labels,
        "projection": matrix,
        "gram": torch.zeros(20, 20, dtype=dtype),
        "cross": torch.zeros(20, 4, dtype=dtype),
    }


def test_every_public_operator_passes_opcheck(precision):
    given = arguments(precision)
    features, matrix, weight = given["features"], given["projection"], torch.randn(20, 4).double()
    h = torch.rand(9, 20).double()
    calls = [
        (ops.quantise, (features,)),
        (ops.expand, (features, matrix)),
        (ops.accumulate, tuple(given.values())),
        (ops.accumulate, (*given.values(), torch.ones_like(given["gram"]))),
        (ops.score, (features, matrix, weight)),
        (ops.woodbury, (h, given["labels"], torch.eye(20).double(), weight)),
    ]
    assert {operator for operator, _ in calls} == {getattr(ops, name) for name in ops.__all__}
    for operator, inputs in calls:
        torch.library.opcheck(operator, inputs)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("features", lambda t: t.int(), "floating point"),
        ("features", lambda t: t[:, :5], "shape"),
        ("labels", lambda t: t.int(), "int64"),
        ("labels", lambda t: t[:3], "shape"),
        ("labels", lambda t: t + 4, "must lie in"),
        ("labels", lambda t: t - 4, "must lie in"),
        ("projection", lambda t: t.T.contiguous().T, "strides"),
        ("gram", lambda t: t.double(), "int64"),
        ("gram", lambda t: t.T, "strides"),
        ("cross", lambda t: t[:5], "shape"),
    ],
)
def test_no_wrong_tensor_reaches_a_raw_pointer(name, spoil, message):
    given = arguments()
    given[name] = spoil(given[name])
    with pytest.raises((TypeError, ValueError), match=message):
        ops.accumulate(*given.values())
