"""The head beside its peers: a whole step, a small step with its weights, and prediction."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from segacil_ext.bench import peers
from segacil_ext.bench.timing import Case, Section, measure, relative_error, seconds
from segacil_ext.fit import Method, fit_step
from segacil_ext.head import AnalyticHead, memory, projection, triangle
from segacil_ext.head.inputs import as_rows
from segacil_ext.head.sums import widen
from segacil_ext.ops import reference

_CLASSES, _GRID = 21, 33

# Errors need a solve, and a peer's speed has to be guessed before its turn. Both use a small head.
_SMALL_WIDTH = 1024

# Each pass over G costs the same, so few rows understate a peer. The leaders get this many more.
_LONGER = 6

_UPDATES = 16


@dataclass(frozen=True)
class Problem:
    width: int
    device: torch.device
    features: int = 256
    patience: float = 1  # seconds. A peer that would take longer gets fewer rows at first
    budget: float = 8  # seconds, for the further rounds of fitting; the rest take a share of it

    def __post_init__(self) -> None:
        memory.require(48 * self.width**2, self.device, f"a benchmark at width {self.width}")

    @property
    def shape(self) -> str:
        return f"{self.features} features expanded to {self.width:,}"

    @cached_property
    def data(self) -> tuple[Tensor, Tensor]:
        """Feature maps and their masks: 17,424 rows, or sixteen times as many for a GPU.

        Like an encoder's, the features are not negative, which is the slower case for the 16-bit
        kernels. They have length 1, so that int8's own normalisation changes nothing.
        """
        images, generator = (
            16 if self.device.type == "cpu" else 256,
            torch.Generator().manual_seed(0),
        )
        maps = torch.randn(images, self.features, _GRID, _GRID, generator=generator).relu_()
        masks = torch.randint(_CLASSES, (images, _GRID, _GRID), generator=generator)
        return normalize(maps).to(self.device), masks.to(self.device)

    @cached_property
    def rows(self) -> tuple[Tensor, Tensor]:
        return as_rows(self.data[0]).contiguous(), self.data[1].flatten()

    def head(self, width: int, precision: str = "int8") -> AnalyticHead:
        return AnalyticHead(self.features, width, precision=precision).to(self.device)

    def matrix(self, width: int) -> Tensor:
        return projection.draw(self.features, width, "float64", 0).to(self.device)

    def affordable(self, work: Callable[[Tensor], object], growth: float) -> int:
        """The rows that fit the patience, if each costs `growth` times what it does in `work`."""
        x = self.rows[0]
        if self.device.type != "cpu":
            return len(x)
        each = min(seconds(partial(work, x[:256]), self.device) for _ in range(2)) / 256
        count = int(self.patience / (each * growth))
        return len(x) if 2 * count > len(x) else max(count, 32)


def fitting(problem: Problem, precisions: tuple[str, ...] = ("int8",)) -> Section:
    """A peer's G is in memory before it is timed, and so are the sums of our head."""
    (x, _), width, small = problem.rows, problem.width, min(problem.width, _SMALL_WIDTH)
    matrix, small_matrix = problem.matrix(width), problem.matrix(small)
    grams: dict[torch.dtype, Tensor] = {}
    cases = []
    for name, make in peers.available(problem.device).items():
        peer, little = make(matrix), make(small_matrix)
        count = problem.affordable(
            partial(little.fit, gram=little.zeros()), _growth(problem, peer, little)
        )
        if peer.sum_dtype not in grams:
            grams[peer.sum_dtype] = peer.zeros()
        errors = _errors_of_peer(problem, little)
        brief, longer = (
            Case(name, partial(peer.fit, rows, grams[peer.sum_dtype]), len(rows), False, *errors)
            for rows in (x[:count], x[: _LONGER * count])
        )
        cases.append(replace(brief, longer=replace(longer, rest=peer.rest), rest=peer.rest))
    for precision in precisions:
        head = problem.head(width, precision)
        for _ in range(2):
            fit_step(head, *(part[:32] for part in problem.rows))
        errors = _errors_of_head(problem, problem.head(small, precision))
        step = partial(fit_step, head, *problem.data)
        cases.append(Case(f"fit_step, {precision}", step, len(x), True, *errors))
    title = f"One step of learning, {problem.shape}"
    note = f"Errors are those of the weights from one image, at width {small:,}, against float64"
    return Section("fit", title, "rows", measure(cases, problem.device, problem.budget), [note])


def updating(problem: Problem, rows: int = 64) -> Section:
    """The error is against the dual form, from a head that has learned nothing before.

    A round is several steps, and ours ends by adding the rows that it has deferred to G.
    """
    x, y = (part[:rows] for part in problem.rows)
    head, solving = problem.head(problem.width), problem.head(problem.width)
    h = head.expand(x)
    truth = _dual_weight(h, y)
    inverse = torch.eye(problem.width, dtype=torch.float64, device=problem.device)
    weight = torch.zeros_like(truth)

    def step(model: AnalyticHead, method: Method) -> Tensor:
        fit_step(model, x, y, method=method)
        return widen(model.weight, _CLASSES)

    def by_hand() -> Tensor:
        reference.woodbury(h, y, inverse, weight)
        return weight

    def repeated(work: Callable[[], Tensor]) -> object:
        for _ in range(_UPDATES):
            work()
        return head.sums.gram

    step(solving, "gram")  # the first takes its memory
    ours, count = partial(step, head, "woodbury"), _UPDATES * rows
    cases = [
        Case("solving again", partial(step, solving, "gram"), rows),
        *(
            Case(name, partial(repeated, work), count, work is ours, relative_error(work(), truth))
            for name, work in (("Woodbury in torch", by_hand), ("fit_step, Woodbury", ours))
        ),
    ]
    title = f"A step of {rows} rows and then the weights, {problem.shape}"
    note = "Woodbury in torch is given h and keeps no sums, so it cannot be solved afresh or merged"
    return Section(
        "update", title, "rows", measure(cases, problem.device, problem.budget / 6), [note]
    )


def predicting(problem: Problem) -> Section:
    x, y = (part[: len(part) // 4] for part in problem.rows)
    head = problem.head(problem.width)
    fit_step(head, x[:64], torch.arange(64, device=y.device) % _CLASSES, method="woodbury")
    matrix, weight = problem.matrix(problem.width), head.weight
    truth = reference.score(x[:256], matrix, weight)
    cases = []
    for name, make in peers.available(problem.device).items():
        if name.startswith("torch") and "banded" not in name:
            peer = make(matrix)
            score = partial(peer.score, weight=weight * peer.unit)
            count = min(len(x), problem.affordable(score, 3))
            error = relative_error(score(x[:256]), truth)
            cases.append(Case(name, partial(score, x[:count]), count, False, error))
    error = relative_error(head(x[:256], balanced=False), truth)
    cases.append(Case("head(x), int8", partial(head, x), len(x), True, error))
    title = f"Scores of {_CLASSES} classes, {problem.shape}"
    return Section("predict", title, "rows", measure(cases, problem.device, problem.budget / 6))


def _growth(problem: Problem, peer: peers.Matmuls, little: peers.Matmuls) -> float:
    def products(one: peers.Matmuls) -> float:
        width = one.matrix.shape[1]
        return width * (problem.features + (width + one.band) / 2)

    return products(peer) / products(little)


def _one_image(problem: Problem) -> tuple[Tensor, Tensor]:
    x, y = problem.rows
    return x[: _GRID**2], y[: _GRID**2]


def _errors_of_head(problem: Problem, head: AnalyticHead) -> tuple[float, float]:
    x, y = _one_image(problem)
    fit_step(head, x, y)
    return _errors(problem, head.weight, head.expand(x))


def _errors_of_peer(problem: Problem, peer: peers.Matmuls) -> tuple[float, float]:
    """Its sums are solved in float64. A rounded G may be indefinite, so by LU."""
    (x, y), gram = _one_image(problem), peer.zeros()
    peer.fit(x, gram)
    h = peer.expand(x).double() * peer.unit
    matrix = triangle.symmetric(gram.tril().double()) * peer.unit**2
    matrix.diagonal().add_(1)
    return _errors(problem, torch.linalg.solve(matrix, h.T @ one_hot(y, _CLASSES).double()), h)


def _errors(problem: Problem, weight: Tensor, own_h: Tensor) -> tuple[float, float]:
    """Against float64 on relu(x W), and against float64 on the h that was fitted."""
    x, y = _one_image(problem)
    smooth = reference.expand(x, problem.matrix(len(weight)))
    return relative_error(weight, _dual_weight(smooth, y)), relative_error(
        weight, _dual_weight(own_h, y)
    )


def _dual_weight(h: Tensor, labels: Tensor) -> Tensor:
    """hᵀ (h hᵀ + I)⁻¹ y, which shares no step with what is timed."""
    kernel = h @ h.T
    kernel.diagonal().add_(1)
    weight: Tensor = h.T @ torch.linalg.solve(kernel, one_hot(labels, _CLASSES).double())
    return weight
