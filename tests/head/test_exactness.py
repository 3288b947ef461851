"""Theorem 1: learning in steps equals learning at once."""

import hashlib
import threading
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import interpolate

import segacil_ext as sx
from segacil_ext.head import projection
from tests.support import fitted, relative_error, rows, same, sums, threads, unchanged


@st.composite
def problems(draw):
    """Rows, the same rows shuffled and cut into batches, and a width."""
    count, seed = draw(st.integers(1, 300) | st.integers(2000, 4500)), draw(st.integers(0, 999))
    features, labels = rows(count, draw(st.integers(1, 40)), draw(st.integers(1, 9)), seed)
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    if draw(st.booleans()):
        order = labels.argsort()  # classes arrive one after another
    cuts = [0, *sorted(draw(st.lists(st.integers(0, count), max_size=5))), count]
    batches = [(features[order[a:b]], labels[order[a:b]]) for a, b in pairwise(cuts)]
    return (features, labels), batches, draw(st.integers(1, 150))


def ridge(head, features, labels):
    """Least squares on [h; sqrt(γ) I] by SVD, which never forms G."""
    h, targets = head.expand(features).numpy(), np.eye(int(labels.max()) + 1)[labels.numpy()]
    design = np.vstack([h, head.gamma**0.5 * np.eye(head.width)])
    return torch.from_numpy(
        np.linalg.lstsq(design, np.pad(targets, ((0, head.width), (0, 0))), rcond=None)[0]
    )


@given(problems(), st.integers(1, 4))
def test_sums_do_not_depend_on_batching_order_steps_or_threads(method, problem, thread_count):
    whole, batches, width = problem
    joint = fitted(whole, width=width)
    stepped = sx.AnalyticHead(joint.in_features, width)
    with threads(thread_count):
        streamed = fitted(*batches, width=width, method=method)
        for batch in batches:
            sx.fit_step(stepped, *batch, method=method)
    assert same(sums(joint), sums(streamed))
    assert same(sums(joint), sums(stepped))
    assert torch.equal(joint.solve(), stepped.solve())


@given(problems(), st.sampled_from([0.01, 1.0, 100.0]))
def test_weights_match_an_independent_ridge_solve(precision, method, problem, gamma):
    whole, batches, width = problem
    head = sx.AnalyticHead(whole[0].shape[1], width, gamma, precision)
    for batch in batches:
        report = sx.fit_step(head, *batch, method=method)
        assert report.method == method or not report.rows
    expected = ridge(head, *whole)
    assert (head.weight - expected).norm() <= 1e-6 * expected.norm()


@given(problems())
def test_merge_subtract_and_reload_are_exact(tmp_path, problem):
    whole, batches, width = problem
    merged = fitted(batches[0], width=width)
    parts = [fitted(batch, width=width) for batch in batches[1:]]
    for part in parts:
        merged.merge(part)
    merged.save(tmp_path / "head")
    merged = sx.AnalyticHead.load(tmp_path / "head")
    assert same(sums(merged), sums(fitted(whole, width=width)))
    for part in parts:
        merged.subtract(part)
    assert same(sums(merged), sums(fitted(batches[0], width=width)))


def test_sums_are_those_of_expand(precision):
    features, labels = rows(300)
    head = fitted((features, labels), width=600, precision=precision)
    h = head.expand(features) / (4 / 127 if precision == "int8" else 1)
    assert head.gram.dtype == (torch.int64 if precision == "int8" else torch.float64)
    assert torch.equal(head.gram, head.gram.T)
    assert relative_error(head.gram, h.T @ h) < 1e-14
    assert relative_error(head.cross, h.T @ torch.eye(4).double()[labels]) < 1e-14
    assert torch.equal(head.counts, labels.bincount())


def test_float64_subtract_leaves_the_other_part():
    first, second = rows(200, classes=2), rows(300, classes=5, seed=1)
    head = fitted(first, second, precision="float64").subtract(fitted(second, precision="float64"))
    assert relative_error(head.weight, ridge(head, *first)) < 1e-6


def test_subtracting_what_was_never_learned_is_refused(precision):
    head = fitted(rows(100), precision=precision)
    features, labels = rows(100)
    for other in (rows(200), rows(10, classes=9), rows(95, seed=1), (features * -1, labels)):
        with unchanged(head), pytest.raises(ValueError, match="never learned"):
            head.subtract(fitted(other, precision=precision))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seed": 1}, "projections"),
        ({"width": 71}, "width"),
        ({"precision": "float64"}, "precision"),
    ],
)
def test_heads_with_another_projection_do_not_combine(settings, message):
    head, other = fitted(rows(50)), fitted(rows(50), **settings)
    for combine in (head.merge, head.subtract):
        with unchanged(head), pytest.raises(ValueError, match=message):
            combine(other)


def test_maps_take_the_label_at_each_cells_centre():
    maps, masks = torch.randn(3, 12, 5, 7), torch.randint(5, (3, 37, 50))
    masks[masks == 4] = 255
    labels = interpolate(masks[:, None].float(), (5, 7), mode="nearest-exact").long().flatten()
    flat = maps.permute(0, 2, 3, 1).reshape(-1, 12)
    head = fitted((maps, masks.to(torch.uint8)))
    assert same(sums(head), sums(fitted((flat[labels != 255], labels[labels != 255]))))
    assert torch.equal(head(maps).permute(0, 2, 3, 1).reshape(-1, 4), head(flat))


def test_a_loader_may_reuse_its_buffers():
    features, labels = rows(90)

    def batches():
        x, y = torch.empty(30, 12), torch.empty(30, dtype=torch.int64)
        for start in (0, 30, 60):
            yield x.copy_(features[start : start + 30]), y.copy_(labels[start : start + 30])

    head = sx.AnalyticHead(12, 70)
    assert sx.fit_step(head, batches()) == sx.StepReport(90, 4, "gram")
    assert same(sums(head), sums(fitted((features, labels))))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_and_tf32_change_nothing(precision, method, dtype):
    features, labels = rows(300)
    batches = [(features.to(d), labels) for d in (torch.half, torch.bfloat16, torch.float32)]

    def results():
        head = fitted(*batches, precision=precision, method=method)
        return (*sums(head), head.weight, head(features), head.expand(features))

    expected = results()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu", dtype):
            assert same(results(), expected)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_steps_from_several_threads_are_all_kept(method):
    head, batches = sx.AnalyticHead(12, 70), [rows(4200, seed=seed) for seed in range(3)]
    everyone = threading.Barrier(3, timeout=60)

    def stream(batch):
        yield batch
        everyone.wait()

    workers = [
        threading.Thread(target=sx.fit_step, args=(head, stream(batch)), kwargs={"method": method})
        for batch in batches
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert same(sums(head), sums(fitted(*batches)))
    assert relative_error(head.weight, fitted(*batches).weight) < 1e-6


@pytest.mark.parametrize(
    ("kind", "digest"), [("int8", "2dc3662abd8a0d4f"), ("float64", "257cb921fd776f2d")]
)
def test_one_seed_gives_one_projection_everywhere(kind, digest):
    matrix = projection.draw(256, 8192, kind, seed=0)
    assert hashlib.sha256(matrix.numpy().tobytes()).hexdigest()[:16] == digest
