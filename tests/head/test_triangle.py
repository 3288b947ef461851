import pytest
import torch

from segacil_ext.head import triangle
from segacil_ext.ops import floats


def test_memory_for_a_factor_is_used_again_only_once_it_is_free():
    lower = torch.arange(100 * 100).view(100, 100).tril()
    spare = triangle.Spare()
    held = triangle.to_factorise(lower, 1, spare)[3:]  # a view is enough to hold it
    other = triangle.to_factorise(lower, 2, spare)
    assert held.equal(lower[3:].double())

    address = other.data_ptr()
    del other
    again = triangle.to_factorise(lower, 3, spare)
    assert again.data_ptr() == address or not floats.has_kernels(lower)
    assert again.equal(3 * lower.double())


@pytest.mark.parametrize(("largest", "dtype"), [(2**31 - 1, torch.int32), (2**31, torch.int64)])
def test_a_triangle_is_stored_in_32_bits_only_where_that_loses_nothing(largest, dtype):
    lower = torch.randint(1000, (9, 9)).tril()
    lower[5, 2] = largest
    packed = triangle.pack(lower, narrow=True)
    assert packed.dtype == dtype
    assert triangle.unpack(packed, 9).dtype == torch.int64
    assert torch.equal(triangle.unpack(packed, 9), lower)
