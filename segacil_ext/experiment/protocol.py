"""Incremental protocols: which images a step sees, and with which labels."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor

from segacil_ext.errors import about
from segacil_ext.experiment.splits import Splits, domain_of
from segacil_ext.labels.classes import BACKGROUND, VOID, ids_by_key, name_key
from segacil_ext.settings import Order, RunSettings


@dataclass(frozen=True)
class ProtocolStep:
    """Old and future follow the class order. Background is in none of the three."""

    setting: str
    old: tuple[int, ...]
    new: tuple[int, ...]
    future: tuple[int, ...]
    domains: tuple[str, ...] = ()  # where steps bring new images, and no new classes

    @property
    def seen(self) -> tuple[int, ...]:
        return (BACKGROUND, *self.old, *self.new)

    @property
    def hides_old_classes(self) -> bool:
        return self.setting in ("disjoint", "overlap")

    def takes(self, classes: Set[int], domain: str = "") -> bool:
        """Whether an image that holds these classes is one of the step's."""
        if self.domains:
            return domain in self.domains
        allowed = self.setting == "overlap" or classes.isdisjoint(self.future)
        return allowed and not classes.isdisjoint(self.new)

    def training_mask(self, mask: Tensor) -> Tensor:
        hidden = chain(self.future, self.old if self.hides_old_classes else ())
        return _relabelled(mask, dict.fromkeys(hidden, BACKGROUND))

    def evaluation_mask(
        self, mask: Tensor, future_classes: str = "ignore", *, score_background: bool = True
    ) -> Tensor:
        background = BACKGROUND if score_background else VOID
        future = VOID if future_classes == "ignore" else background
        return _relabelled(mask, {BACKGROUND: background, **dict.fromkeys(self.future, future)})


def plan_steps(settings: RunSettings, splits: Splits) -> list[ProtocolStep]:
    background, *names = splits.names
    if settings.setting == "domain":
        domains = sorted(set(map(domain_of, splits.train.readings)))
        if len(domains) < 2:
            message = f"a domain is a folder of training images, and all are in {domains[0]!r}"
            raise about(ValueError(message), "setting")
        places = ordered(domains, settings.domain_order, "domain")
        return plan_domains(settings.task, len(names), [domains[n] for n in places])
    order = settings.class_order
    if isinstance(order, tuple) and splits.has_background:
        order = order[name_key(order[0]) in ("0", name_key(background)) :]  # papers list it
    places = ordered(names, order, "class", first=int(splits.has_background))
    return plan(settings.task, settings.setting, [place + 1 for place in places])


def plan(task: str, setting: str, order: Sequence[int]) -> list[ProtocolStep]:
    """The steps of `task`, "M-N" or "joint", over those class ids."""
    return [
        ProtocolStep(setting, tuple(order[:start]), tuple(order[start:stop]), tuple(order[stop:]))
        for start, stop in _spans(task, len(order), "classes")
    ]


def plan_domains(task: str, classes: int, domains: Sequence[str]) -> list[ProtocolStep]:
    """The first step brings all the classes."""
    every = tuple(range(1, classes + 1))
    return [
        ProtocolStep(
            "domain", every * bool(start), every * (not start), (), tuple(domains[start:stop])
        )
        for start, stop in _spans(task, len(domains), "domains")
    ]


def ordered(names: Sequence[str], order: Order | None, what: str, first: int = 1) -> list[int]:
    """The places of `names`, in that order. Their ids count from `first`."""
    if order is None:
        return list(range(len(names)))
    if isinstance(order, int):  # NumPy has frozen this generator, so a seed keeps its order
        return list(map(int, np.random.RandomState(order).permutation(len(names))))
    known = ids_by_key(names)
    numbered = all(word.isdecimal() for word in order) and what == "class"
    if strays := [word for word in order if not numbered and name_key(word) not in known]:
        listed = ", ".join(map(repr, names))
        raise ValueError(f"there is no {what} {strays[0]!r}; there are {listed}")
    places = [int(word) - first if numbered else known[name_key(word)] for word in order]
    if sorted(places) != list(range(len(names))):
        every = f"{first} to {first + len(names) - 1}" if numbered else ", ".join(map(repr, names))
        raise ValueError(f"the {what} order must name each of {every} once, not {', '.join(order)}")
    return places


def _spans(task: str, count: int, what: str) -> list[tuple[int, int]]:
    if task == "joint":
        return [(0, count)]
    if not (found := re.fullmatch(r"([0-9]+)-([0-9]+)", task)):
        raise ValueError(f"the task must be M-N, such as 15-1, or joint, not {task!r}")
    first, each = map(int, found.groups())
    if not 0 < first < count or each == 0:
        raise ValueError(
            f"task {task} does not fit {count} {what}: "
            f"M must be from 1 to {count - 1}, and N at least 1"
        )
    return list(pairwise([0, *range(first, count, each), count]))


def _relabelled(mask: Tensor, changes: Mapping[int, int]) -> Tensor:
    table = torch.tensor([changes.get(label, label) for label in range(VOID + 1)], dtype=mask.dtype)
    return table[mask.int()]
