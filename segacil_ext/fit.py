"""`fit_step`: the one way in for everything that learns."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import nn

from segacil_ext.team import Team

Method = Literal["auto", "gram", "woodbury"]
Batches = Iterator[tuple[Any, Any]]


@dataclass(frozen=True)
class StepReport:
    """What a step did."""

    rows: int
    """The feature rows that it learned, on all workers; ignored ones do not count."""
    classes: int
    """The number of classes that the head has now."""
    method: str
    """How the weights follow: "gram" (solved when next needed), "woodbury" (already updated)
    or, for a `DysonHead`, "online"."""


@dataclass(frozen=True)
class FolderReport(StepReport):
    """What `Segmenter.learn` did. The three add up to the folder's images."""

    new: int
    changed: int
    unchanged: int


class Learner(nn.Module):
    """Something that `fit_step` can teach."""

    def teach(self, batches: Batches, method: Method, team: Team) -> StepReport:
        """Learns every batch as one step or, on any exception, none of them."""
        raise NotImplementedError


def fit_step(
    model: Learner, features: Any, labels: Any = None, *, method: Method = "auto", group: Any = None
) -> StepReport:
    """Learns one step. If the step fails or is interrupted, the model stays as it was.

    Args:
        model: a head, or a `Segmenter`, which takes images in place of features.
        features: (N, d) rows or (B, d, h, w) maps. With no `labels`, any iterable of
            (features, labels) pairs, or of dicts with "image" and "mask", such as a DataLoader.
            It is read once, and the whole of it is the step.
        labels: (N,) class ids, or (B, H, W) or (B, 1, H, W) masks of any resolution.
        method: "gram" adds to the sums and solves when the weights are next needed. "woodbury"
            also updates the weights (Theorem 1). "auto" takes Woodbury for a small step on a head
            that holds the inverse from an earlier Woodbury step and has been used since.
        group: a torch.distributed process group. Each worker passes the same model and its own
            part of the data, and each ends with the whole step learned, or with an error.
    """
    if not isinstance(model, Learner):
        raise TypeError(f"fit_step teaches a head or a Segmenter, not {_name(model)}")
    check_method(method)
    batches = as_batches(features) if labels is None else iter([(features, labels)])
    return model.teach(batches, method, Team(group))


def check_method(method: str) -> None:
    if method not in get_args(Method):
        raise ValueError(f"method must be 'auto', 'gram' or 'woodbury', not {method!r}")


def as_batches(batches: Iterable[Any]) -> Batches:
    if isinstance(batches, torch.Tensor | np.ndarray):
        raise TypeError("labels are missing: pass features and labels, or an iterable of pairs")
    try:
        iterator = iter([batches] if isinstance(batches, Mapping) else batches)
    except TypeError as error:
        raise TypeError(
            f"expected an iterable of (features, labels) pairs, not {_name(batches)}"
        ) from error
    for index, batch in enumerate(iterator):
        if isinstance(batch, Mapping):
            if not {"image", "mask"} <= batch.keys():
                raise ValueError(f"batch {index} needs 'image' and 'mask', and has {list(batch)}")
            yield batch["image"], batch["mask"]
        elif isinstance(batch, tuple | list) and len(batch) == 2:
            yield batch[0], batch[1]
        else:
            raise TypeError(f"batch {index} must be a (features, labels) pair, not {_name(batch)}")


def _name(value: object) -> str:
    length = f" of length {len(value)}" if isinstance(value, tuple | list) else ""
    return f"a {type(value).__name__}{length}"
