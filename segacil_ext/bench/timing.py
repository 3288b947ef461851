"""Times cases in turns, so that a machine whose speed drifts is fair to all of them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

_MOST_ROUNDS = 20
_CONTENDING = 0.6  # a peer with this share of the best one's rate is timed again
_BRIEF = 0.8  # seconds; and so is any case that takes no longer


@dataclass(frozen=True)
class Case:
    name: str
    work: Callable[[], object]
    count: int  # the rows or images of one call
    ours: bool = False
    error: float | None = None
    own_error: float | None = None
    longer: "Case | None" = None  # takes its place if it is among the leaders
    rest: float = 0  # seconds to wait after it, while its library's threads spin

    def timed(self, device: torch.device) -> float:
        taken = seconds(self.work, device)
        time.sleep(self.rest)
        return taken


@dataclass(frozen=True)
class Line:
    name: str
    ours: bool
    count: int
    rate: float  # a second, in the best round
    ratio: float  # to the best peer's
    error: float | None
    own_error: float | None


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    unit: str
    lines: list[Line]
    notes: list[str] = field(default_factory=list)


def seconds(work: Callable[[], object], device: torch.device) -> float:
    _wait(device)
    began = time.perf_counter()
    work()
    _wait(device)
    return time.perf_counter() - began


def measure(cases: Sequence[Case], device: torch.device, budget: float) -> list[Line]:
    """Every case runs once. Ours, the leading and the brief go on for about `budget` seconds."""
    rates = {case.name: case.count / case.timed(device) for case in cases}

    def best_peer() -> float:
        return max(rates[case.name] for case in cases if not case.ours)

    def leads(case: Case) -> bool:
        return case.ours or rates[case.name] >= _CONTENDING * best_peer()

    cases = [case.longer if case.longer and leads(case) else case for case in cases]
    for _ in range(_MOST_ROUNDS - 1):
        for case in [c for c in cases if leads(c) or c.count < _BRIEF * rates[c.name]]:
            taken = case.timed(device)
            rates[case.name], budget = max(rates[case.name], case.count / taken), budget - taken
        if budget <= 0:
            break
    return [
        Line(
            c.name,
            c.ours,
            c.count,
            rates[c.name],
            rates[c.name] / best_peer(),
            c.error,
            c.own_error,
        )
        for c in cases
    ]


def relative_error(value: Tensor, truth: Tensor) -> float:
    return float((value.double() - truth).norm() / truth.double().norm())


def _wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
