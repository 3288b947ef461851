import torch

from segacil_ext.head import triangle


def test_memory_for_a_factor_is_used_again_only_once_it_is_free():
    lower = torch.arange(100 * 100).view(100, 100).tril()
    held = triangle.to_factorise(lower)[3:]  # a view is enough to hold it
    other = triangle.to_factorise(2 * lower).fill_(-1)
    assert held.tril(3).equal(lower[3:].double())

    address = other.data_ptr()
    del other
    again = triangle.to_factorise(3 * lower)
    assert again.data_ptr() == address
    assert again.tril().equal(3 * lower.double())
