"""The analytic head as a scikit-learn classifier, for any table of numbers."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from segacil_ext.extras import require
from segacil_ext.fit import fit_step
from segacil_ext.head import AnalyticHead
from segacil_ext.head.base import NEVER

require("sklearn", "sklearn", "AnalyticClassifier")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets, unique_labels  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["AnalyticClassifier"]

_MOST_WEIGHT = 10**12  # of one call's rows together. The sums hold 500 times as much.


class AnalyticClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A ridge classifier on a random ReLU expansion, whose `partial_fit` equals `fit` exactly.

    Scale the features so that a row's length is of the order of `constant`, by constants that do
    not depend on which rows have come so far.

    Args:
        width: the size of the expansion. Memory grows with its square.
        gamma: the ridge term.
        constant: one more feature for every row, without which only its direction would count.
        balance: a class's score is multiplied by its number of rows to the power of -balance.
        precision: "int8", whose sums are exact integers, or "float64".
        random_state: selects the expansion. A number gives the same one on every machine.

    Attributes:
        classes_: the labels that it has been given, sorted.
        head_: the `AnalyticHead`, whose class n is `classes_[n]`.
    """

    def __init__(
        self,
        width: int = 2048,
        *,
        gamma: float = 1.0,
        constant: float = 1.0,
        balance: float = 0.0,
        precision: str = "int8",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.width, self.gamma, self.constant = width, gamma, constant
        self.balance, self.precision, self.random_state = balance, precision, random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Starts afresh."""
        if self.__sklearn_is_fitted__():
            del self.head_
        return self.partial_fit(X, y, sample_weight=sample_weight)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Adds rows. They may bring new classes, so `classes` is never needed.

        A row counts `sample_weight` times, which is a whole number, so that the sums stay exact.
        """
        first = not self.__sklearn_is_fitted__()
        rows, labels = validate_data(self, X, y, reset=first, dtype=[np.float64, np.float32])
        check_classification_targets(labels)
        repeats = None if sample_weight is None else _repeats(sample_weight, len(rows))
        earlier = [] if first else [self.classes_]
        known = unique_labels(labels, *earlier, *([] if classes is None else [np.asarray(classes)]))
        if first:
            own = self.get_params()
            if not isinstance(seed := own.pop("random_state"), Integral):
                seed = check_random_state(seed).randint(2**31 - 1)
            head = AnalyticHead(rows.shape[1], ignore_index=None, seed=int(seed), **own)
        else:
            head = self._head()
            head.renumber(np.searchsorted(known, self.classes_).tolist())
            self.classes_: NDArray[Any] = known
        pair = _tensor(rows), torch.from_numpy(np.searchsorted(known, labels))
        if repeats is None:
            fit_step(head, *pair)
        else:
            head.merge(_repeated(head, *pair, repeats))
        self.head_, self.classes_ = head, known
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """(rows, classes) scores or, with two classes, the second's lead over the first."""
        scores: NDArray[np.float64] = self._scores(X).numpy()
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self._scores(X).argmax(1).numpy()
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """A softmax of the scores. It orders them, and is not calibrated."""
        return np.asarray((self._scores(X) * self.head_.sharpness()).softmax(1).numpy())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "head_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An earlier release's pickle has a `seed`."""
        super().__setstate__({"random_state" if k == "seed" else k: v for k, v in state.items()})

    def _head(self) -> AnalyticHead:
        """With the parameters that need no refitting, as `set_params` has left them."""
        head = self.head_
        fixed = {name: head.arguments()[name] for name in ("width", "constant", "precision")}
        if isinstance(self.random_state, Integral):
            fixed["random_state"] = head.arguments()["seed"]
        for name, value in fixed.items():
            if getattr(self, name) != value:
                raise ValueError(f"{name} has changed since the first rows were learned; call fit")
        head.adjust(balance=self.balance, gamma=None if self.gamma == head.gamma else self.gamma)
        return head

    def _scores(self, X: ArrayLike) -> torch.Tensor:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
        scores = self._head()(_tensor(rows))
        return torch.nn.functional.pad(
            scores, (0, len(self.classes_) - scores.shape[1]), value=NEVER
        )


def _repeats(sample_weight: ArrayLike, rows: int) -> torch.Tensor:
    weights = column_or_1d(sample_weight, dtype=np.float64)
    if len(weights) != rows:
        raise ValueError(f"sample_weight has {len(weights)} values for {rows} rows")
    if not ((weights >= 0) & (weights == weights.round())).all():
        raise ValueError("sample_weight must hold whole numbers from 0 on; scale and round it")
    if not 0 < weights.sum() <= _MOST_WEIGHT:
        raise ValueError(f"the weights must add up to more than zero, and at most {_MOST_WEIGHT:,}")
    return torch.from_numpy(weights.astype(np.int64))


def _repeated(
    like: AnalyticHead, rows: torch.Tensor, labels: torch.Tensor, repeats: torch.Tensor
) -> AnalyticHead:
    """A head of those rows alone. It doubles for each binary digit, so no row is copied."""
    head = AnalyticHead(**like.arguments())
    for digit in reversed(range(int(repeats.max()).bit_length())):
        head.merge(head)
        if (own := (repeats >> digit & 1).bool()).any():
            fit_step(head, rows[own], labels[own])
    return head


def _tensor(rows: NDArray[Any]) -> torch.Tensor:
    """torch takes neither a read-only array nor negative strides."""
    return torch.from_numpy(np.require(rows, requirements=["C", "W"]))
