"""A head on the CUDA kernels is the same head as one on the CPU."""

import math

import pytest
import torch
from torch.nn.functional import interpolate

import segacil_ext as sx
from segacil_ext.head import inputs
from segacil_ext.ops import blocks, cpu, devices, library, reference
from tests.support import fitted, relative_error, rows, same, sums, unchanged

WIDTH = 70


def batches():
    masks = torch.randint(6, (2, 40, 31))
    masks[:, :9] = 255
    return [rows(150), (torch.randn(2, 12, 7, 5).half(), masks), rows(3, classes=9, seed=1)]


def on(device, stream, **options):
    method = options.pop("method", "auto")
    head = sx.AnalyticHead(12, WIDTH, **options).to(device)
    report = sx.fit_step(head, [(x.to(device), y.to(device)) for x, y in stream], method=method)
    return head, report


@pytest.fixture
def on_the_cpu(monkeypatch):
    """Calls a function with the CPU's own backends, even while the runner stands in for them."""

    def call(function, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(
                library, "_backend", lambda w: reference if w.is_floating_point() else cpu
            )
            patch.setattr(devices, "backend", lambda _: reference)
            return function(*arguments, **options)

    return call


def test_fitting_and_predicting_match_the_cpu(device, on_the_cpu, precision, method):
    stream, maps = batches(), torch.randn(2, 12, 4, 5)
    head, report = on(device, stream, precision=precision, method=method)
    truth = on_the_cpu(fitted, *stream, width=WIDTH, precision=precision)
    assert report.method == method
    for got, wanted in zip(sums(head), sums(truth), strict=True):
        slack = 0 if precision == "int8" else 1e-14
        assert relative_error(got.cpu().double(), wanted.double()) <= slack
    assert relative_error(head.weight.cpu(), truth.weight) < 1e-9
    learned = truth.counts > 0
    scores = head(maps.to(device)).cpu()
    assert relative_error(scores[:, learned], on_the_cpu(truth, maps)[:, learned]) < 1e-9


def test_every_kernel_is_reached_from_the_public_interface(device, kernels, monkeypatch):
    reached = set()
    for name in ("expand", "accumulate", "score", "add_product", "downdate"):

        def spy(*arguments, name=name, method=getattr(kernels, name)):  # noqa: B008
            reached.add(name)
            return method(*arguments)

        monkeypatch.setattr(kernels, name, spy)
    head, _ = on(device, [rows(20)], method="woodbury")
    head(rows(3)[0].to(device))
    sums(head)  # a few rows may wait until G is asked for
    assert reached == {"expand", "accumulate", "score", "add_product", "downdate"}


def test_a_file_moves_between_devices_and_scores_the_same_bits(device, on_the_cpu, tmp_path):
    first, second, features = rows(90), rows(40, seed=1), rows(30, seed=2)[0]
    head, _ = on(device, [first])
    scores = head(features.to(device)).cpu()
    head.save(tmp_path / "head")
    loaded = sx.AnalyticHead.load(tmp_path / "head")
    assert torch.equal(on_the_cpu(loaded, features), scores)

    on_the_cpu(sx.fit_step, loaded, *second)
    loaded.save(tmp_path / "head")
    sx.fit_step(head, *second)
    assert same(sums(sx.AnalyticHead.load(tmp_path / "head").to(device)), sums(head))


@pytest.mark.parametrize(
    ("feature", "label", "message"),
    [
        (math.nan, 0, "NaN"),
        (-math.inf, 0, "infinite"),
        (math.inf, 0, "infinite"),
        (0, -2, "negative"),
        (0, 5000, "limit"),
    ],
)
def test_bad_input_gives_the_cpus_error(device, method, feature, label, message):
    head, _ = on(device, [rows(20)])
    features, labels = (tensor.to(device) for tensor in rows(6))
    features[-1, -1], labels[-1] = feature, label
    with unchanged(head), pytest.raises(ValueError, match=message):
        sx.fit_step(head, features, labels, method=method)


@pytest.mark.parametrize("size", [(500, 375, 63, 47), (513, 513, 33, 33), (90, 7, 135, 21)])
def test_masks_are_reduced_as_the_cpu_reduces_them(device, monkeypatch, size):
    monkeypatch.setattr(inputs, "_CHECKED_PIXELS", 2 * size[0] * size[1])
    masks = torch.randint(200, (3, *size[:2]), dtype=torch.uint8)
    wanted = interpolate(masks[:, None].float(), size[2:], mode="nearest-exact")[:, 0].long()
    got = inputs.grid_labels(masks.to(device), torch.empty(3, 1, *size[2:]), 255)
    assert torch.equal(got.cpu(), wanted)


@pytest.mark.parametrize(
    ("shape", "dtype", "wanted"),
    [
        ((256, 8192), torch.int8, 65_536),
        ((256, 8192), torch.float64, 8192),
        ((256, 3000), torch.float64, 22_272),
        ((4, 8), torch.int8, 65_536),
        ((2**17, 8), torch.float64, 512),
    ],
)
def test_a_gpu_panel_fits_its_budget_and_an_int32(shape, dtype, wanted):
    matrix = torch.empty(shape, dtype=dtype, device="meta")
    assert blocks.panel_rows(matrix, torch.device("cuda")) == wanted
    assert blocks.panel_rows(matrix, torch.device("cpu")) == 4096
