"""Bad input names its cause, and the head stays as it was."""

import math
import signal

import pytest
import torch

import segacil_ext as sx
from segacil_ext.ops import cpu
from tests.support import fitted, relative_error, rows, same, sums, unchanged

X, Y = rows(6)
MAPS, MASKS = torch.ones(2, 12, 3, 3), torch.zeros(2, 30, 30, dtype=torch.int64)


def one_changed(tensor, value):
    tensor = tensor.clone()
    tensor.view(-1)[-1] = value
    return tensor


BAD = {
    "NaN": (one_changed(X, math.nan), Y),
    "infinite": (one_changed(X.half(), -math.inf), Y),
    "feature size is 11": (X[:, :11], Y),
    "feature size is 3": (MAPS.movedim(1, -1), MASKS),
    r"must have shape \(N, 12\)": (MAPS[0], MASKS[0]),
    r"labels of shape \(6,\)": (X, Y[:5]),
    r"labels of shape \(2, H, W\)": (MAPS, torch.stack([MASKS, MASKS], 1)),
    "no pixels": (MAPS, MASKS[:, :0]),
    "not torch.int64": (X.long(), Y),
    "integer class ids": (X, Y.float()),
    "label -1 is negative": (X, one_changed(Y, -1)),
    "label -3 is negative": (MAPS, one_changed(MASKS, -3)),  # in a pixel that no cell takes
    "limit of 4096": (X, one_changed(Y, 4096)),
    "torch.Tensor, not ndarray": (X.numpy(), Y),
    "dense": (X.to_sparse(), Y),
    "pair": (X, Y, Y),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_batch_late_in_a_stream_changes_nothing(precision, method, message):
    head = fitted(rows(50), precision=precision, method=method)
    with unchanged(head), pytest.raises((TypeError, ValueError), match=message):
        sx.fit_step(head, [rows(4200, classes=9), BAD[message]], method=method)
    sx.fit_step(head, X, Y, method=method)
    expected = fitted(rows(50), (X, Y), precision=precision)
    assert relative_error(head.weight, expected.weight) < 1e-6


def test_ctrl_c_stops_a_step_between_panels(monkeypatch, method):
    head, panels, accumulate = fitted(rows(50)), [], cpu.accumulate

    def interrupted(*arguments):
        panels.append(accumulate(*arguments))
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(cpu, "accumulate", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with unchanged(head), pytest.raises(KeyboardInterrupt):
        sx.fit_step(head, *rows(10_000), method=method)
    signal.signal(signal.SIGINT, before)
    assert len(panels) == 1


def test_empty_and_ignored_batches_are_fine(precision, method):
    head = fitted(rows(50), precision=precision)
    nothing = [
        (X[:0], Y[:0]),
        (X, torch.full_like(Y, 255)),
        (MAPS[:0], MASKS[:0]),
        (MAPS, MASKS + 255),
    ]
    for stream in ([], nothing):
        with unchanged(head):
            assert sx.fit_step(head, stream, method=method).rows == 0


def test_the_ignore_index_is_the_heads():
    head = fitted((X, torch.tensor([0, 255, -100, -100, 0, 1])), ignore_index=-100)
    assert head.counts[[0, 1, 255]].tolist() == [2, 1, 1]
    narrow = fitted((X, torch.full((6,), 156, dtype=torch.uint8)), ignore_index=-100)
    assert narrow.counts[156] == 6  # 156 is -100 modulo 256
    assert same(sums(fitted((X, Y.to(torch.int16)))), sums(fitted((X, Y))))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"width": 10**7}, "GiB of memory"),
        ({"width": 0}, "width"),
        ({"width": 8.5}, "width"),
        ({"in_features": 2**17 + 1}, "in_features"),
        ({"gamma": 0}, "gamma"),
        ({"gamma": math.nan}, "gamma"),
        ({"precision": "fp8"}, "precision"),
        ({"balance": -1}, "balance"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sx.AnalyticHead(**settings)


def test_misuse_of_fit_step_is_named():
    head = sx.AnalyticHead(12, 8)
    for call, message in (
        (lambda: sx.fit_step(head, X), "labels are missing"),
        (lambda: sx.fit_step(head, (X, Y)), "batch 0 must be"),
        (lambda: sx.fit_step(head, 3), "iterable"),
        (lambda: sx.fit_step(head, X, Y, method="qr"), "method"),
        (lambda: sx.fit_step(torch.nn.Linear(2, 2), X, Y), "not a Linear"),
        (lambda: head(X), "learned nothing"),
        (lambda: fitted((X, Y))(X * math.nan), "NaN"),
        (lambda: fitted((X.double() * 1e200, Y), precision="float64"), "overflow"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_a_failed_solve_says_what_to_do_and_loses_nothing():
    head = fitted((X * 1e12, Y), precision="float64")
    with pytest.raises(ValueError, match="gamma"):
        head.solve()
    head.gamma = 1e24
    assert torch.equal(head(X).argmax(1), Y)
