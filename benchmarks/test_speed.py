"""A step beside its strongest peers, under pytest-benchmark: `pytest benchmarks/test_speed.py`."""

import pytest
import torch

import segacil_ext as sx
from segacil_ext.bench import head, peers

CPU = torch.device("cpu")


@pytest.fixture(scope="module", params=[2048, 8192])
def problem(request):
    return head.Problem(request.param, CPU)


def timed(benchmark, group, problem, work, *arguments):
    benchmark.group = f"{group}, {problem.shape}"
    benchmark.pedantic(work, arguments, rounds=3, warmup_rounds=1)


def test_fit_step(benchmark, problem):
    model = problem.head(problem.width)
    timed(benchmark, "a step", problem, sx.fit_step, model, *problem.data)
    assert model.counts.sum() % len(problem.rows[0]) == 0 < model.counts.sum()


@pytest.mark.parametrize("name", ["torch._int_mm, banded", "torch float32, banded"])
def test_peer(benchmark, problem, name):
    peer = peers.available(CPU)[name](problem.matrix(problem.width))
    timed(benchmark, "a step", problem, peer.fit, problem.rows[0], gram := peer.zeros())
    assert gram.diagonal().min() > 0
