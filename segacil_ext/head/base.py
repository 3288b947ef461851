"""The protocol of a head. Nothing outside this package asks which kind it has.

Only those that docs/python.md lists are public.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from segacil_ext.files.atomic import StrPath
from segacil_ext.files.container import Contents, Format, Tensors
from segacil_ext.fit import Batches, Learner, Method, StepReport, check_method
from segacil_ext.head import inputs
from segacil_ext.ops.devices import with_float64
from segacil_ext.settings import HeadSettings, integer
from segacil_ext.team import Team

# The score of a class with no pixels. -inf would turn into NaN when scores are upsampled.
NEVER = -1e30

_USUAL_IGNORE_INDEX = 255


class Step:
    """What `head.step()` yields. Its `report` is there once the step has been committed."""

    report: StepReport

    def __init__(self, head: "Head") -> None:
        self._head = head
        self.ended = False
        self.dropped = False  # whether a row had the ignore index

    def add(self, features: Tensor, labels: Tensor) -> None:
        """Takes a batch, as `fit_step` does."""
        if self.ended:
            raise RuntimeError("this step has ended; add to a new one")
        features = self._head.checked(features)
        grid = inputs.grid_labels(labels, features, self._head.ignore_index)
        self.dropped |= bool((grid == inputs.IGNORED).any())
        self.learn(features, grid)

    def learn(self, features: Tensor, labels: Tensor) -> None:
        """Takes features from `Head.checked`, and labels from `grid_labels`."""
        raise NotImplementedError

    def relabel(self, features: Tensor, old: Tensor, new: Tensor) -> None:
        """For rows that were learned with `old`. A row leaves if its new label is IGNORED."""
        raise NotImplementedError

    def close(self) -> None:
        """The last work that can fail on one worker alone."""

    def commit(self) -> StepReport:
        """Makes the step take effect, all at once."""
        raise NotImplementedError


class Head(Learner):
    """A classifier of feature rows.

    Its state is no parameter or buffer: it changes shape, and must never change dtype.
    """

    kind: ClassVar[str]  # as model files and `run` name it
    file_format: ClassVar[Format]
    run_settings: ClassVar[tuple[str, ...]] = ("seed",)  # those of `HeadSettings` that it takes
    optional_tensors: ClassVar[tuple[str, ...]] = ()  # which its state may lack
    has_sums: ClassVar[bool] = False  # that can be added, moved and taken out
    learns_by_batch: ClassVar[bool] = False  # whether it matters how a step's rows are grouped

    def __init__(self, ignore_index: int | None, constant: float = 0) -> None:
        super().__init__()
        if ignore_index is not None:
            ignore_index = integer("ignore_index", ignore_index, -(2**63), 2**63 - 1)
        self._ignore_index, self._constant = ignore_index, constant
        self._dropped = False

    @classmethod
    def from_settings(cls, in_features: int, settings: HeadSettings) -> Self:
        cls.require_learning()
        make: Callable[..., Self] = cls
        return make(in_features, **{name: getattr(settings, name) for name in cls.run_settings})

    @property
    def in_features(self) -> int:
        return len(self.outline()["projection"]) - bool(self.constant)

    @property
    def ignore_index(self) -> int | None:
        return self._ignore_index

    @property
    def constant(self) -> float:
        return self._constant

    @property
    def device(self) -> torch.device:
        return self.outline()["projection"].device

    @property
    def counts(self) -> Tensor:
        """A copy of the number of rows learned for each class."""
        return self.outline()["counts"].clone()

    @contextmanager
    def step(self, method: Method = "auto", team: Team | None = None) -> Iterator[Step]:
        """One step: all that is added takes effect on leaving or, on any exception, none of it."""
        check_method(method)
        self.require_learning()
        team = team or Team()
        with team.together():
            step = self.begin_step(method, team)
            try:
                yield step
            finally:
                step.ended = True
            step.close()
        step.report = step.commit()
        self._warn_if_a_class_was_dropped(step)

    def teach(self, batches: Batches, method: Method, team: Team) -> StepReport:
        with self.step(method, team) as step:
            for features, labels in batches:
                step.add(features, labels)
        return step.report

    def save(self, path: StrPath) -> None:
        """Writes a safetensors file. `path` is replaced whole or not at all."""
        self.file_format.save(path, self.to_contents())

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Reads a file written by `save`, onto the CPU."""
        with cls.file_format.open(path) as contents:
            return cls.from_contents(contents)

    def checked(self, features: Tensor) -> Tensor:
        """The features as the projection takes them: finite, and with any constant after them."""
        return inputs.check_features(features, self.outline()["projection"], self.constant)

    def extra_repr(self) -> str:
        shown = {**self.arguments(), "classes": len(self.counts)}
        return ", ".join(f"{name}={value!r}" for name, value in shown.items())

    # What every kind supplies.

    def begin_step(self, method: Method, team: Team) -> Step:
        raise NotImplementedError

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON can hold them."""
        raise NotImplementedError

    def tensors(self) -> Tensors:
        """The state, not copied. It includes "projection", (in_features, any), and "counts"."""
        raise NotImplementedError

    def adopt(self, tensors: Tensors) -> None:
        """Makes tensors from outside the state, or raises ValueError and changes nothing."""
        raise NotImplementedError

    def move(self, device: torch.device) -> None:
        raise NotImplementedError

    # What a kind may supply.

    @classmethod
    def require_learning(cls) -> None:
        """Says why, if this kind of head cannot learn."""

    def outline(self) -> Tensors:
        """Its "projection" and "counts", where the other `tensors` would cost something."""
        return self.tensors()

    def restoring(self) -> AbstractContextManager[None]:
        """If the block fails, all the changes in it are undone, where there can be several."""
        return nullcontext()

    def prepare(self) -> None:
        """Does now whatever the first prediction would have to."""

    def canonical(self, features: Tensor) -> Tensor:
        """Checked rows, reduced to what the head sees of them. A step takes these too."""
        return features

    def own_scores(self) -> Tensor | None:
        """Each class's mean plain score on its own rows, if the scores estimate probabilities."""
        return None

    def staircase(self) -> tuple[Tensor, Tensor] | None:
        """An int8 projection and weights, if its scores are `ops.score` with those. A class with no
        rows is left to the caller."""
        return None

    def sharpness(self) -> float:
        """What turns the scores into logits."""
        return 1.0

    def adjust(self, *, balance: float | None = None, gamma: float | None = None) -> None:
        """Sets what needs no refitting. None leaves a value as it is."""
        if balance is not None or gamma is not None:
            raise ValueError("only the analytic head has a balance and a gamma")

    def to_contents(self) -> Contents:
        return Contents(self.tensors(), self.arguments())

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        head = cls(**contents.settings)
        head.adopt(contents.tensors)
        return head

    @classmethod
    def for_predicting(cls, contents: Contents) -> "Head":
        """From contents that lack "gram" if they have "weight"."""
        return cls.from_contents(contents)

    def _warn_if_a_class_was_dropped(self, step: Step) -> None:
        self._dropped |= self.ignore_index == _USUAL_IGNORE_INDEX and step.dropped
        if self._dropped and step.report.classes > _USUAL_IGNORE_INDEX:
            self._dropped = False
            warnings.warn(
                "rows with the label 255 were not learned, although there are higher labels; "
                "if 255 is a class, make the head with ignore_index=None",
                stacklevel=2,
            )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        device = fn(torch.empty(0, dtype=torch.int8, device=self.device)).device
        if device.type == "mps":
            raise ValueError("the head needs float64, which MPS lacks; keep the head on the CPU")
        if device != self.device:
            self.move(device)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: tensor for name, tensor in self.tensors().items()})

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = {prefix + n: n for n in self.tensors() if n not in self.optional_tensors}
        keys |= {prefix + n: n for n in self.optional_tensors if prefix + n in state_dict}
        unexpected_keys += [k for k in state_dict if k.startswith(prefix) and k not in keys]
        if missing := [key for key in keys if key not in state_dict]:
            missing_keys += missing
            return
        copies = {name: state_dict[key].to(self.device, copy=True) for key, name in keys.items()}
        try:
            self.adopt({name: tensor.contiguous() for name, tensor in copies.items()})
        except ValueError as error:
            error_msgs.append(f"{prefix or 'head'}: {error}")


def require_classes(counts: Tensor) -> None:
    if not len(counts):
        raise ValueError("the head has learned nothing yet; call fit_step first")


def beside(result: Tensor, features: Tensor) -> Tensor:
    """On their device, and in float32 if that has no float64."""
    device = features.device
    return (result if with_float64(device) == device else result.float()).to(device)


def shaped_scores(scores: Tensor, counts: Tensor, features: Tensor) -> Tensor:
    """The (rows, classes) scores in the features' layout and on their device. It writes to them."""
    scores = beside(scores.masked_fill_(counts == 0, NEVER), features)
    if features.ndim == 2:
        return scores
    batch, _, height, width = features.shape
    return scores.view(batch, height, width, len(counts)).movedim(-1, 1)
