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
