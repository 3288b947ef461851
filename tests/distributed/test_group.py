"""`fit_step` with a process group of real processes."""

import os
import subprocess
import sys

import pytest
import torch

import segacil_ext as sx
from segacil_ext import team
from tests.distributed import worker
from tests.support import ROOT, fitted, relative_error, rows, same, sums


@pytest.fixture(scope="module")
def workers(tmp_path_factory, loopback):
    folder = tmp_path_factory.mktemp("workers")
    command = [sys.executable, "-m", "tests.distributed.worker"]
    processes = [
        subprocess.Popen([*command, str(rank), folder], cwd=ROOT, env=os.environ | loopback)
        for rank in range(3)
    ]
    try:
        assert [process.wait(300) for process in processes] == [0, 0, -9]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt", weights_only=False) for rank in range(3)]


@pytest.mark.parametrize("size", [2, 3])
def test_workers_end_with_the_sums_of_one(workers, size, precision):
    first, second = worker.steps()
    alone = sums(fitted(*first, *second, precision=precision))
    for results in workers[:size]:
        pooled, learned = results[size, precision]
        assert learned == [4230, 14, 0]
        assert same(pooled, workers[0][size, precision][0])
        if precision == "int8":
            assert same(pooled, alone)
        else:
            assert all(
                relative_error(a.double(), b.double()) < 1e-13
                for a, b in zip(pooled, alone, strict=True)
            )


@pytest.mark.parametrize("revisit", [False, True])
def test_a_segmenter_ends_with_one_history_and_the_sums_of_one(workers, revisit):
    model = worker.segmenter(revisit)
    for label in (1, 2):
        sx.fit_step(model, worker.pictures(label))
    for results in workers:
        pooled, history = results["images", revisit]
        assert same(pooled, sums(model.head))
        assert history == workers[0]["images", revisit][1]
        assert [step["marked"] for step in history] == [step.marked for step in model.history.steps]
        assert [(step["images"], len(step["entries"])) for step in history] == [(3, 3)] * 2


def test_the_ledger_of_many_workers_lets_one_forget(workers):
    clean = worker.segmenter(True)
    for label in (1, 2):
        sx.fit_step(clean, list(worker.pictures(label))[1:])
    assert all(same(results["forgotten"], sums(clean.head)) for results in workers)


@pytest.mark.parametrize(
    ("backends", "expected"),
    [("cuda:nccl", "cuda"), ("cpu:gloo,cuda:nccl", "cpu"), ("cpu:gloo,cuda:gloo", "cpu")],
)
def test_a_cpus_sums_go_to_the_gpu_where_only_nccl_serves(monkeypatch, backends, expected):
    monkeypatch.setattr("torch.distributed.get_backend_config", lambda _: backends)
    assert team._reduced_on(None, torch.device("cpu")).type == expected
    assert team._reduced_on(None, torch.device("cuda", 1)) == torch.device("cuda", 1)


@pytest.mark.parametrize(
    ("case", "messages"),
    [
        (
            "bad batch",
            ["worker 1 failed: features contain NaN", "ValueError: features", "worker 1"],
        ),
        ("woodbury", ["cannot be shared"] * 3),
        ("silent", ["did not answer in time"] * 2),
        ("killed", ["a worker has died"] * 2),
    ],
)
def test_a_failure_is_an_error_on_every_worker_and_changes_no_head(workers, case, messages):
    for results, message in zip(workers, messages, strict=False):
        error, after = results[case]
        assert message in error
        assert same(after, sums(fitted(rows(9))))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("other seed", "heads differ"),
        ("bad image", "needs a mask of shape"),
        ("same image", "same image"),
    ],
)
def test_workers_that_do_not_fit_together_learn_nothing(workers, case, message):
    for results in workers:
        error, (_, _, counts) = results[case]
        assert message in error
        assert not len(counts)
