"""The int8 transformer's kernels equal their reference to the bit, and that is near to floats."""

import math
import platform

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

from segacil_ext.ops import transformer as ops
from segacil_ext.ops.transformer import Norm, bundled, cpu, reference, unbundled
from tests.support import relative_error, same, threads

on_every_set = pytest.mark.usefixtures("kernels")


def some_norm(size):
    return Norm(torch.randn(size), torch.randn(size), 1e-6)


def check_linear(tokens, weight, *, normed=False, activated=False, added=False):
    x, outputs = bundled(tokens), len(weight)
    assert same(*(backend.pack_weights(bundled(weight[None])) for backend in (cpu, reference)))
    layer = ops.pack(weight, torch.randn(outputs), torch.randn(outputs))
    norm = some_norm(x.shape[1]) if normed else None
    residual = torch.randn(len(x), outputs, 32) if added else None
    expected = torch.empty(len(x), outputs, 32)
    reference.linear(x, layer, norm, activated, residual, expected)
    around = torch.full((len(x) + 2, outputs, 32), 7.0)
    ops.linear(x, layer, norm=norm, gelu=activated, residual=residual, out=around[1:-1])
    assert torch.equal(around[1:-1], expected)
    assert (around[[0, -1]] == 7).all()


def check_attention(qkv, heads):
    x, tokens, size = bundled(qkv), qkv.shape[1], qkv.shape[2] // 3
    expected = torch.empty(len(x), size, 32)
    reference.attention(x, tokens, heads, math.log2(math.e) / math.sqrt(size // heads), expected)
    assert torch.equal(ops.attention(x, tokens, heads), expected)


@on_every_set
@settings(max_examples=15)
@given(
    shape=st.tuples(st.integers(1, 2), st.integers(1, 100), st.integers(1, 100)),
    outputs=st.integers(1, 250),
    switches=st.fixed_dictionaries(dict.fromkeys(["normed", "activated", "added"], st.booleans())),
)
def test_a_linear_layer_of_any_shape(shape, outputs, switches):
    check_linear(torch.randn(shape), torch.randn(outputs, shape[2]), **switches)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the route is for Intel's AMX")
@pytest.mark.parametrize(("shape", "outputs"), [((1, 5, 7), 3), ((2, 70, 100), 250)])
def test_the_vendors_product_gives_the_same_bits(monkeypatch, shape, outputs):
    products, multiply = [], torch._int_mm
    monkeypatch.setattr(torch, "_int_mm", lambda *pair: products.append(1) or multiply(*pair))
    monkeypatch.setattr("segacil_ext.ops.cpu.has_amx", lambda: True)
    for switch in (False, True, True):  # each route is timed in its turn
        weight = torch.randn(outputs, shape[2])
        check_linear(torch.randn(shape), weight, normed=switch, activated=switch, added=switch)
    assert products


@on_every_set
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_bytes_do_not_saturate(sign):
    """One feature in 32 rotates into 32 of the same size, so every byte is at its limit."""
    spikes = torch.eye(32).repeat(1, 48)
    check_linear(spikes[None] * sign, spikes)


@on_every_set
def test_zero_tiny_and_huge_tokens():
    scales = torch.tensor([0, 1e-40, 1e-20, 1e15])[:, None, None]
    check_linear(torch.randn(4, 5, 40) * scales, torch.randn(9, 40), activated=True)


@on_every_set
@pytest.mark.parametrize("size", [1, 15, 48, 385])
def test_layer_norm(size):
    x, norm = bundled(torch.randn(2, 33, size) + 3), some_norm(size)
    assert torch.equal(ops.normalise(x, norm), reference.normalise(x, norm))


@on_every_set
@settings(max_examples=15)
@given(
    images=st.integers(1, 2),
    tokens=st.integers(1, 200),
    heads=st.integers(1, 3),
    size=st.sampled_from([1, 6, 16, 64]),
    spread=st.sampled_from([0, 1, 30]),
)
def test_attention_of_any_shape(images, tokens, heads, size, spread):
    check_attention(torch.randn(images, tokens, 3 * heads * size) * spread, heads)


@on_every_set
def test_attention_with_every_byte_at_its_limit():
    check_attention(torch.ones(1, 130, 3 * 64), 1)


@pytest.mark.parametrize("count", [1, 3, 7])
def test_any_thread_count(count):
    with threads(count):
        check_linear(torch.randn(2, 200, 64), torch.randn(500, 64), normed=True, added=True)
        check_attention(torch.randn(2, 200, 3 * 32), 2)


def test_a_layer_is_near_to_floats_although_a_few_features_are_huge():
    tokens, weight, bias = torch.randn(1, 70, 128), torch.randn(90, 128), torch.randn(90)
    tokens[..., 5] *= 100
    weight[:, 5] /= 30
    norm = Norm(torch.ones(128), torch.zeros(128), 1e-6)
    result = ops.linear(bundled(tokens), ops.pack(weight, bias), norm=norm, gelu=True)
    truth = gelu(layer_norm(tokens, [128], eps=1e-6) @ weight.T + bias)
    assert relative_error(unbundled(result, 70), truth) < 0.04


def test_attention_keeps_the_many_small_probabilities_beside_a_large_one():
    q, k, v = torch.randn(3, 1, 1, 900, 64) * torch.tensor([0.2, 0.2, 1]).view(3, 1, 1, 1, 1)
    q[..., 0], k[..., 0, 0], v[..., 1:, :] = 7, 7, v[..., 1:, :] + 1  # key 0 takes a third
    result = ops.attention(bundled(torch.cat([q, k, v], 3)[0]), 900, 1)
    assert relative_error(unbundled(result, 900), scaled_dot_product_attention(q, k, v)[0]) < 0.08


@pytest.mark.parametrize(
    "call",
    [
        lambda x, layer: ops.linear(x.double(), layer),
        lambda x, layer: ops.linear(x[:, :7], layer),
        lambda x, layer: ops.linear(x, layer, residual=x),
        lambda x, layer: ops.linear(x, layer, out=x),
        lambda x, layer: ops.linear(x, layer, norm=some_norm(5)),
        lambda x, layer: ops.attention(x, 70, 1),
        lambda x, layer: ops.attention(x, 40, 5),
    ],
)
def test_no_wrong_tensor_reaches_a_raw_pointer(call):
    with pytest.raises((TypeError, ValueError), match=r"must be|does not fit"):
        call(bundled(torch.randn(1, 40, 12)), ops.pack(torch.randn(9, 12), torch.randn(9)))
