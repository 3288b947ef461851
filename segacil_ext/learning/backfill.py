"""Labels a late class in the rows of earlier steps, which taught it as background.

Their images are gone, but their G₁ is not. A linear teacher φ is fitted to the late class on its
own step's sums. G₁φ is then the sum of the earlier rows, each weighted by how much it looks like
that class, and that much of Q moves from background's column to the class's.

φ is rounded to integers, so a row's share is exact, and leaves with its image.
docs/internals/method.md has the reasons for the rest.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from segacil_ext import ops
from segacil_ext.head import projection, triangle
from segacil_ext.head.analytic import AnalyticHead
from segacil_ext.head.change import Change
from segacil_ext.head.sums import Sums, widen
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.learning.history import History, Share
from segacil_ext.ops import floats
from segacil_ext.ops.blocks import BAND, PANEL_ROWS, spans

_ONE = 2**20  # a label of 1, in the teacher's integers

_RIDGE_ROWS = 3  # the teacher's γ is at least the squared length of this many rows
_LEAST_OWN_SCORE = 0.5

_SKETCHED = 2048  # of h's units, which are enough to compare two sets of rows
# Rows that vary in more directions than this, as those of photographs do, are too varied for a few
# images to stand for them. The new rows must then vary in the same way, to this cosine.
_VARIED, _ALIKE = 40, 0.85
_NEAR = 0.3  # of the variance: the squared distance between the means of images of one kind


def teachable(late: Iterable[int], companies: Mapping[frozenset[int], int]) -> list[int]:
    """Those that are marked beside the background. A teacher that has been shown nothing but its
    class would find that everywhere."""
    backed = (own for own, images in companies.items() if images > 0 and BACKGROUND in own)
    return sorted(set().union(*backed).intersection(late))


def teachers(
    head: AnalyticHead, earlier: Sums, labels: Sequence[int], encoded: int
) -> Tensor | None:
    """(width, labels) on the CPU, from the rows that the head has beyond `earlier`. None where
    those are too unlike the earlier ones. A row's first `encoded` values are the encoder's."""
    cpu = torch.device("cpu")
    sums, earlier = head.sums.to(cpu), earlier.to(cpu)
    rows = int(sums.counts.sum() - earlier.counts.sum())
    if (trust := _trust(earlier, sums, head.tensors()["projection"].cpu(), encoded)) is None:
        return None
    matrix = triangle.to_factorise(sums.gram)
    for band in spans(len(matrix), BAND):
        matrix[band, : band.stop].sub_(earlier.gram[band, : band.stop], alpha=1 - trust)
    # The earlier classes' rows are known not to be of the late one. Their means are at hand.
    roots = earlier.counts[1:].clamp(min=1).double().sqrt()
    floats.add_outer(matrix, (earlier.cross[:, 1:] / roots).T)
    length = float(sums.gram.trace() - earlier.gram.trace()) / rows
    unit = projection.unit(head.tensors()["projection"])
    matrix.diagonal().add_(max(head.gamma / unit**2, _RIDGE_ROWS * length))
    floats.cholesky(matrix)
    cross = sums.cross[:, labels].double()
    weight = floats.solve(matrix, cross)
    own_scores = (weight * cross).sum(0) / sums.counts[labels]
    scaled: Tensor = weight / own_scores.clamp(_LEAST_OWN_SCORE, 1) * _ONE
    return scaled if sums.cross.is_floating_point() else scaled.round().long()


def share_of_sums(teacher: Sequence[float], gram: Tensor, cross: Tensor) -> Share:
    """Of all the rows that have these sums."""
    gram, weights = gram.cpu(), torch.tensor(teacher, dtype=cross.dtype)
    total = -gram.diagonal() * weights
    for band in spans(len(gram), BAND):
        lower = gram[band, : band.stop]
        total[band] += (lower * weights[: band.stop]).sum(1)
        total[: band.stop] += (lower * weights[band, None]).sum(0)
    return [*total.tolist(), (cross.sum(1).cpu() * weights).sum().item(), 0]


def share_of_rows(teacher: Sequence[float], rows: Tensor, head: AnalyticHead) -> Share:
    """The same. float64 holds a panel's integers exactly."""
    matrix, dtype = head.tensors()["projection"], head.sums.cross.dtype
    weights = torch.tensor(teacher, dtype=torch.float64, device=head.device)
    total = torch.zeros(len(weights) + 2, dtype=dtype)
    for some in spans(len(rows), PANEL_ROWS):
        h = ops.expand(rows[some].to(head.device), matrix).double()
        labels = h @ weights
        total[:-1] += torch.cat([labels @ h, labels.sum()[None]]).to("cpu", dtype)
    return total.tolist()


def lost(teacher: Sequence[float], rows: int) -> Share:
    return [*[0] * (len(teacher) + 1), rows]


def added(first: Share | None, second: Share, sign: int = 1) -> Share:
    return [a + sign * b for a, b in zip(first or [0] * len(second), second, strict=True)]


def presumed(
    history: History, names: Sequence[str], sums: Sums, more: Mapping[str, Share] | None = None
) -> Change:
    """The soft labels of all the history's backfills. Each fades as its teacher's rows are found
    to be wrong, or are forgotten. `more` are the shares of a step that has no record."""
    total, every = Change.none(sums), [*(step.shares for step in history.steps), more or {}]
    for backfill, label in history.backfills(names):
        share = reduce(added, (own[backfill.id] for own in every if backfill.id in own))
        total += soft_labels(share, label, backfill.taught, sums)
    return total


def soft_labels(share: Share, label: int, taught: int, sums: Sums) -> Change:
    *moved, rows, gone = share
    part = max(0, 1 - gone / taught) / _ONE
    column = torch.tensor(moved, dtype=torch.float64) * part
    column = column if sums.cross.is_floating_point() else column.round().long()
    signs = one_hot(torch.tensor(label)) - widen(torch.tensor([1]), label + 1)
    return Change((), column[:, None] * signs, max(0, round(rows * part)) * signs)


def _trust(earlier: Sums, sums: Sums, matrix: Tensor, encoded: int) -> float | None:
    """How much the earlier rows are to count as the late class's counter-examples: not at all if
    they show what the new rows show. The encoder's features decide, since light moves the rest."""

    def moments(units: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The mean and the covariance, of the earlier rows and of the new."""
        old, every = (
            (s.gram[:units, :units], s.cross[:units].sum(1), s.counts.sum())
            for s in (earlier, sums)
        )
        for gram, cross, rows in (old, [a - b for a, b in zip(every, old, strict=True)]):
            mean = cross.double() / rows
            yield mean, triangle.symmetric(gram).double().div_(rows).addr_(mean, mean, alpha=-1)

    (_, old_spread), (_, new_spread) = moments(_SKETCHED // 2)
    variance, size = float(old_spread.trace()), float(old_spread.norm())
    overlap = float((old_spread * new_spread).sum())
    if variance**2 > _VARIED * size**2 and overlap < _ALIKE * size * float(new_spread.norm()):
        return None
    (old_mean, old_spread), (new_mean, _) = moments(_SKETCHED)
    matrix = matrix[:, :_SKETCHED].double()  # half of h is linear in the row, so this undoes it
    back = torch.linalg.pinv(matrix @ matrix.T, hermitian=True)[: encoded or None] @ matrix
    distance = float((back @ (old_mean - new_mean)).square().sum())
    variance = float((back @ old_spread * back).sum())
    return max(0, distance / variance - _NEAR) ** 2 if distance < variance else None
