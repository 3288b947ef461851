"""`segacil bench` with more patience and more shapes, for docs/internals/benchmarks.md.

Usage: python -m benchmarks.speed [FOLDER ...]. Given labelled folders, it times their rows.
"""

import os
import sys
from dataclasses import asdict, replace
from functools import partial

import torch

import segacil_ext as sx
from benchmarks import machine
from segacil_ext.bench import encoder, head, peers, report
from segacil_ext.bench.machine import describe
from segacil_ext.bench.timing import Case, Section, measure
from segacil_ext.labels.dataset import Sample
from segacil_ext.labels.marks import Marks
from segacil_ext.ops import reference
from segacil_ext.ops.cpu import INSTRUCTION_SETS
from segacil_ext.raster.raster import Raster
from segacil_ext.settings import ImageSettings
from tests.support import threads

CPU, ROWS = torch.device("cpu"), 17_424


def show(section: Section, *, leaders_only: bool = False) -> None:
    if leaders_only:
        kept = [line for line in section.lines if line.ours or line.ratio > 0.6]
        section = replace(section, lines=kept)
    print(report.markdown(asdict(replace(section, notes=[]))), flush=True)


def with_kernels(name: str, *step: object) -> None:
    os.environ["SEGACIL_CPU"] = name
    sx.fit_step(*step)
    del os.environ["SEGACIL_CPU"]


def rows_of(path: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The first that `learn` would make, as many as the generator's."""
    model, folder = sx.Segmenter(sx.load_encoder("dinov2_small")), sx.open_folder(path, "train")
    model.suit(folder, ImageSettings())
    rows, labels = [], []
    for image, mask in map(Sample.read, folder.survey().dataset.samples):
        view = model.recipe.view(Raster(image))
        picks = model.recipe.pick(Marks.of_bytes(mask.numpy()), view.numbering)
        rows.append(view.rows(picks.numbers).float())
        labels.append(picks.labels.long())
        if sum(map(len, labels)) >= ROWS:
            break
    return torch.cat(rows)[:ROWS], torch.cat(labels)[:ROWS].clamp(min=0)


def on_real_rows(path: str) -> Section:
    x, y = rows_of(path)
    problem = head.Problem(8192, CPU, x.shape[1])
    model, cases = problem.head(problem.width), []
    for name, count in (("torch float32, banded", len(x) // 2), ("torch._int_mm, banded", len(x))):
        peer = peers.available(CPU)[name](problem.matrix(problem.width))
        case = Case(name, partial(peer.fit, x[:count], peer.zeros()), count)
        case.work()
        cases.append(case)
    for name in {INSTRUCTION_SETS[0], "avx2"} & {*INSTRUCTION_SETS}:
        step = partial(with_kernels, name, model, x, y)
        cases.append(Case(f"fit_step, {name}", step, len(x), True))
    return Section("real", f"One step on {path}, {problem.shape}", "rows", measure(cases, CPU, 20))


def variants(problem: head.Problem) -> Section:
    """`fit_step` in other circumstances. The plain case stands in for the peer."""
    (maps, masks), model = problem.data, problem.head(problem.width)
    for _ in range(2):
        sx.fit_step(model, maps[:1], masks[:1])
    whole = partial(sx.fit_step, model, maps, masks)

    def on_one_thread() -> None:
        with threads(1):
            whole()

    in_float64 = problem.head(problem.width, "float64")
    singly = list(zip(maps.split(1), masks.split(1), strict=True))
    new_heads = [problem.head(problem.width) for _ in range(20)]
    rows, image = masks.numel(), masks[0].numel()
    ours = partial(Case, ours=True)
    cases = [
        Case("as above", whole, rows),
        ours("an image to a batch", partial(sx.fit_step, model, singly), rows),
        ours("a new head's first step", lambda: sx.fit_step(new_heads.pop(), maps, masks), rows),
        ours("a step of one image", partial(sx.fit_step, model, *singly[0]), image),
        ours("a step of one row", partial(sx.fit_step, model, *(t[:1] for t in problem.rows)), 1),
        ours("float64", partial(sx.fit_step, in_float64, maps[:4], masks[:4]), 4 * image),
        ours("one thread", on_one_thread, rows),
        *(
            ours(f"{n} kernels", partial(with_kernels, n, model, maps[:2], masks[:2]), 2 * image)
            for n in INSTRUCTION_SETS[1:]
        ),
    ]
    return Section("variants", "`fit_step`", "rows", measure(cases, CPU, problem.budget))


def recursion(problem: head.Problem) -> Section:
    """The paper's Eq. 14 as written, with its two inversions, against a step and its solve."""
    x, y = (part[: problem.data[1][0].numel()] for part in problem.rows)
    h = reference.expand(x, problem.matrix(problem.width))
    inverse, model = torch.eye(problem.width, dtype=torch.float64), problem.head(problem.width)
    cases = [
        Case("Eq. 14", lambda: torch.inverse(torch.inverse(inverse) + h.T @ h), len(x)),
        Case(
            "fit_step and a solve", lambda: (sx.fit_step(model, x, y), model.weight), len(x), True
        ),
    ]
    return Section("recursion", "One image, and then the weights", "rows", measure(cases, CPU, 0))


def main() -> None:
    print(describe(CPU), end="\n\n")
    if folders := sys.argv[1:]:
        for path in folders:
            show(on_real_rows(path))
        return
    paper = head.Problem(8192, CPU, patience=6, budget=60)
    fitted = head.fitting(paper)
    show(fitted)
    if peak := machine.integer_peak(torch.get_num_threads()):
        products = fitted.lines[-1].rate * paper.width * (2 * paper.features + paper.width + 1) / 2
        print(f"int8 makes {products / peak:.0%} of the peak, {peak / 1e9:.0f} G byte products/s\n")
    show(variants(replace(paper, budget=45)))
    for features, width in ((256, 1024), (256, 2048), (384, 8192), (768, 8192), (256, 16384)):
        problem = head.Problem(width, CPU, features, patience=3)
        show(head.fitting(problem), leaders_only=True)
    for suite in (head.updating, recursion, head.predicting):
        show(suite(replace(paper, patience=1.5)))
    show(encoder.encoding(CPU, budget=20))


if __name__ == "__main__":
    main()
