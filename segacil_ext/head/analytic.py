"""`AnalyticHead`: a random ReLU expansion and a ridge classifier, learned in closed form."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, Self

import torch
from torch import Tensor

from segacil_ext import ops
from segacil_ext.files.container import Contents, Format, Tensors
from segacil_ext.fit import Method
from segacil_ext.head import inputs, memory, presumed, projection, ridge, triangle
from segacil_ext.head.base import Head, beside
from segacil_ext.head.change import Change
from segacil_ext.head.scoring import ScoringHead, balanced_staircase, ridge_scores, ridge_sharpness
from segacil_ext.head.state import State
from segacil_ext.head.step import AnalyticStep
from segacil_ext.head.sums import Sums
from segacil_ext.ops.checks import MAX_FEATURES
from segacil_ext.settings import HeadSettings, integer, real
from segacil_ext.team import Team

_LARGEST_CONSTANT = 1e30  # it is held as float32

_UNSOLVED: dict[str, Any] = {"weight": None, "inverse": None}

# Held while a state is replaced by one made from it, so that no thread's step is lost.
_replacing = threading.Lock()


class AnalyticHead(Head):
    """Keeps the sums G = Σ hᵀh and Q = Σ hᵀy of h = relu(x W), and solves Φ = (G + γI)⁻¹ Q.

    Teach it with `fit_step`. Its classes grow to the largest label that it has learned.

    Args:
        in_features: the size of a feature row x.
        width: the size of h (the paper's buffer size).
        gamma: the ridge term γ.
        precision: "int8", whose sums are exact integers, or "float64", the paper's.
        seed: selects W. Heads can be merged if they share it.
        balance: a class's score is multiplied by its pixel count to the power of -balance.
        ignore_index: the label of rows that are not learned, or None if all are.
        constant: if it is not 0, each row gets it as one more feature. The head sees only a row's
            direction, and a constant beside it turns the row's length into a direction too.
    """

    kind = "analytic"
    file_format = Format("head")
    run_settings = tuple(asdict(HeadSettings()))
    optional_tensors = presumed.NAMES
    has_sums = True

    def __init__(
        self,
        in_features: int = 256,
        width: int = HeadSettings.width,
        gamma: float = HeadSettings.gamma,
        precision: str = HeadSettings.precision,
        seed: int = HeadSettings.seed,
        balance: float = HeadSettings.balance,
        ignore_index: int | None = 255,
        *,
        constant: float = 0.0,
        _blank: bool = False,  # W is about to be loaded, so it need not be drawn
    ) -> None:
        super().__init__(ignore_index, real("constant", constant, _LARGEST_CONSTANT))
        extra = bool(self.constant)
        in_features = integer("in_features", in_features, 1, MAX_FEATURES - extra) + extra
        self._settings = settings = HeadSettings(width, gamma, precision, seed, balance)
        # G, and beside it either a step's sums or the Cholesky factor.
        size = 16 * settings.width * (settings.width + in_features)
        memory.require(size, torch.device("cpu"), f"a head of width {settings.width}")
        shape = in_features, settings.width, settings.precision
        matrix = projection.blank(*shape) if _blank else projection.draw(*shape, settings.seed)
        self._state = State(matrix, Sums.empty(matrix), settings.gamma)

    @property
    def width(self) -> int:
        return self._settings.width

    @property
    def precision(self) -> str:
        return self._settings.precision

    @property
    def gamma(self) -> float:
        """It can be changed without refitting."""
        return self._state.gamma

    @gamma.setter
    def gamma(self, value: float) -> None:
        with _replacing:
            self._settings = replace(self._settings, gamma=value)
            self._state = replace(self._state, gamma=self._settings.gamma, **_UNSOLVED)

    @property
    def balance(self) -> float:
        """It can be changed without refitting."""
        return self._settings.balance

    @balance.setter
    def balance(self, value: float) -> None:
        self._settings = replace(self._settings, balance=value)

    @property
    def sums(self) -> Sums:
        return self._state.sums

    @property
    def gram(self) -> Tensor:
        """A copy of G, (width, width). In int8 it is int64, in levels: one level is 4 / 127."""
        return triangle.symmetric(self._state.sums.gram)

    @property
    def cross(self) -> Tensor:
        """A copy of Q, (width, classes), in the same units as `gram`."""
        return self._state.sums.cross.clone()

    @property
    def weight(self) -> Tensor:
        """A copy of Φ, (width, classes) float64, with no balance. It is solved when needed."""
        return self._state.solved().clone()

    def solve(self) -> Tensor:
        """Solves afresh from the sums, and returns `weight`. Woodbury's inverse is let go."""
        self.gamma = self.gamma
        return self.weight

    def weight_for(self, cross: Tensor) -> Tensor:
        """The weights, for h in levels, of other targets t on the same rows. `cross` is Σ hᵀt."""
        state = self._state
        factor = ridge.factorise(state.sums, state.gamma, state.unit, state.spare)
        weight = ridge.solve(factor, replace(state.sums, cross=cross.to(self.device)), state.unit)
        return ridge.scoring_weight(weight, state.projection)

    def expand(self, features: Tensor) -> Tensor:
        """Exactly the h that the head fits and scores: (rows, width) float64."""
        state = self._state
        rows = inputs.as_rows(self.checked(features))
        h = ops.expand(rows.to(self.device), state.projection).double().mul_(state.unit)
        return beside(h, features)

    def forward(self, features: Tensor, *, balanced: bool = True) -> Tensor:
        """Float64 scores, (N, classes) or (B, classes, h, w), on the features' device."""
        state = self._state
        weight, balance = state.scoring_weight(), self.balance if balanced else 0
        features = self.checked(features)
        return ridge_scores(features, state.projection, weight, state.fitted.counts, balance)

    def relabel(self, features: Tensor, old_labels: Tensor, new_labels: Tensor) -> Self:
        """Moves rows that were learned with `old_labels` to `new_labels`, in place.

        The sums become what they would be had the rows come with their new labels. A head keeps no
        rows, so it can refuse only old labels that would leave a sum negative.
        """
        features = self.checked(features)
        old, new = (
            inputs.grid_labels(labels, features, self.ignore_index).cpu()
            for labels in (old_labels, new_labels)
        )
        if differing := int(((old == inputs.IGNORED) != (new == inputs.IGNORED)).sum()):
            raise ValueError(
                f"the void pixels have changed: {differing} rows are ignored in only one of the "
                "old and the new labels, and relabelling can neither add a row nor take one out"
            )
        with self.step() as step:
            step.relabel(features, old, new)
        return self

    def merge(self, other: "AnalyticHead") -> Self:
        """Adds all that `other` has learned, in place."""
        self.apply_change(self._all_of(other), "")
        return self

    def subtract(self, other: "AnalyticHead") -> Self:
        """Takes out all that `other` has learned, in place. This head must have learned it too."""
        change = -self._all_of(other)
        refusal = "cannot subtract: the other holds rows that this head never learned, or has lost"

        def without(state: State) -> State:
            after = state.after(change, refusal)
            if not after.sums.are_possible(state.sums):
                raise ValueError(refusal)
            return after

        self._update(without)
        return self

    def learned(self) -> Change:
        """The change that made its sums out of nothing. It stays as it is if the head goes on."""
        return Change.of(self._state.sums)

    def apply_change(self, change: Change, refusal: str) -> None:
        self._update(lambda state: state.after(change, refusal))

    def renumber(self, ids: Sequence[int]) -> None:
        """Class c becomes class ids[c]. Classes that get one id are joined."""

        def renumbered(state: State) -> State:
            own = replace(Change.of(state.sums), grams=())
            state = state.after(own.renumbered(ids) + -own, "")
            soft = state.presumed
            return state if soft is None else _presuming(state, soft.renumbered(ids) + -soft)

        self._update(renumbered)

    def presume(self, change: Change) -> None:
        """Adds to the soft labels of head/presumed.py."""
        if presumed.trimmed(change):
            self._update(lambda state: _presuming(state, change))

    @contextmanager
    def restoring(self) -> Iterator[None]:
        state = self._state
        try:
            yield
        except BaseException:
            self._update(lambda _: state)
            raise

    def begin_step(self, method: Method, team: Team) -> AnalyticStep:
        return AnalyticStep(self, self._state, self._update, method, team)

    def prepare(self) -> None:
        self._state.solved()

    def canonical(self, features: Tensor) -> Tensor:
        return ops.quantise(features) if self.precision == "int8" else features

    def own_scores(self) -> Tensor:
        return self._state.own_scores()

    def staircase(self) -> tuple[Tensor, Tensor] | None:
        state = self._state
        return balanced_staircase(self, state.scoring_weight(), state.fitted.counts, self.balance)

    def sharpness(self) -> float:
        return ridge_sharpness(self.counts)

    def adjust(self, *, balance: float | None = None, gamma: float | None = None) -> None:
        if balance is not None:
            self.balance = balance
        if gamma is not None:
            self.gamma = gamma

    def arguments(self) -> dict[str, Any]:
        own = {"in_features": self.in_features, "ignore_index": self.ignore_index}
        return {**own, **asdict(self._settings), "constant": self.constant}

    def tensors(self) -> Tensors:
        return self._state.tensors()

    def outline(self) -> Tensors:
        return {"projection": self._state.projection, "counts": self._state.sums.counts}

    def adopt(self, tensors: Tensors) -> None:
        own, given = self._state.projection, tensors["projection"]
        if (given.shape, given.dtype) != (own.shape, own.dtype):
            raise ValueError(
                f"the projection must be {own.dtype} {tuple(own.shape)}, "
                f"not {given.dtype} {tuple(given.shape)}"
            )
        self._state = State.checked(tensors, self.gamma)

    def move(self, device: torch.device) -> None:
        memory.require(16 * self.width**2, device, f"a head of width {self.width}")
        self._state = self._state.to(device)

    def to_contents(self) -> Contents:
        self._state.spare.release()  # to make room for the file's copies
        tensors = self.tensors()
        tensors["gram"] = triangle.pack(tensors["gram"], narrow=True)
        if self._state.weight is not None:  # spares the reader a solve, and predicts the same
            tensors["weight"] = self._state.weight
        return Contents(tensors, self.arguments())

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        head = cls(**contents.settings, _blank=True)
        tensors, spare = contents.tensors, triangle.Spare()
        head.adopt({**tensors, "gram": triangle.unpack(tensors["gram"], head.width, spare)})
        head._state.spare = spare
        if "weight" in tensors:
            head._state.weight = _checked_weight(tensors)
        return head

    @classmethod
    def for_predicting(cls, contents: Contents) -> ScoringHead:
        if "weight" not in contents.tensors:
            return without_sums(cls.from_contents(contents))
        return _scoring_head(contents.tensors, contents.settings)

    def _update(self, make: Callable[[State], State]) -> State:
        with _replacing:
            self._state = state = make(self._state)
        return state

    def _all_of(self, other: "AnalyticHead") -> Change:
        if not isinstance(other, AnalyticHead):
            raise TypeError(f"expected an AnalyticHead, not {type(other).__name__}")
        for name in ("in_features", "width", "precision", "constant"):
            mine, theirs = getattr(self, name), getattr(other, name)
            if mine != theirs:
                raise ValueError(f"the heads differ in {name}: {mine} and {theirs}")
        if not torch.equal(self._state.projection, other._state.projection.to(self.device)):
            raise ValueError("the heads have different projections; make them from one seed")
        return other.learned()


def exact(head: Head) -> AnalyticHead:
    """That head, if it has sums that can be changed exactly. Otherwise it says why not."""
    head.require_learning()
    if not isinstance(head, AnalyticHead):
        raise ValueError("only the analytic head has sums that can be added, moved and taken out")
    return head


def without_sums(head: Head) -> ScoringHead:
    if isinstance(head, AnalyticHead):
        return _scoring_head({**head.tensors(), "weight": head.weight}, head.arguments())
    if not isinstance(head, ScoringHead):
        raise ValueError("only a model with the analytic head can be exported")
    return head


def _presuming(state: State, change: Change) -> State:
    total = (state.presumed or Change.none(state.sums)) + change
    return replace(state, presumed=presumed.trimmed(total), **_UNSOLVED)


def _scoring_head(tensors: Tensors, arguments: dict[str, Any]) -> ScoringHead:
    weight = ridge.scoring_weight(_checked_weight(tensors), tensors["projection"])
    cross, counts = presumed.added(presumed.among(tensors), tensors["cross"], tensors["counts"])
    held = {"projection": tensors["projection"], "counts": counts}
    own_scores = ridge.own_scores(weight, cross, counts)
    kept = arguments["balance"], arguments["ignore_index"], arguments["constant"]
    return ScoringHead({**held, "weight": weight, "own_scores": own_scores}, *kept)


def _checked_weight(tensors: Tensors) -> Tensor:
    weight = tensors["weight"]
    if weight.shape != tensors["cross"].shape or weight.dtype != torch.float64:
        raise ValueError("the weights do not fit the sums")
    return weight
