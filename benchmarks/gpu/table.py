"""Prints `segacil bench`'s tables for a GPU as Markdown, with no need of the command's packages.

Usage: python -m benchmarks.gpu.table [--rehearse]

A rehearsal runs the same code on the CPU, at a small size. Its times mean nothing.
"""

import argparse
import sys
from dataclasses import asdict
from functools import partial

import torch

from segacil_ext import ops
from segacil_ext.bench import encoder, head, machine, report
from segacil_ext.bench.timing import Case, Section, measure, relative_error
from segacil_ext.head import projection
from segacil_ext.ops import devices, fallback, reference
from segacil_ext.ops.checks import labels_in_range
from segacil_ext.ops.cuda import Kernels


def operators(problem: head.Problem) -> Section:
    """The kernels alone, with no step around them. The error is G's, against the reference."""
    x, y = (part[: 2**16] for part in problem.rows)
    cases = []
    for name, precision, accumulate in (
        ("plain-torch fallback, int8", "int8", fallback.accumulate),
        ("kernels, float64", "float64", ops.accumulate),
        ("kernels, int8", "int8", ops.accumulate),
    ):
        matrix = projection.draw(problem.features, problem.width, precision, 0).to(x.device)
        zeros = partial(x.new_zeros, problem.width, dtype=projection.sum_dtype(matrix))
        gram, truth, cross = zeros(problem.width), zeros(problem.width), zeros(int(y.max()) + 1)
        reference.accumulate(x, y, matrix, truth, cross)
        work = partial(accumulate, x, y, matrix, gram, cross)
        work()
        cases.append(Case(name, work, len(x), "kernels" in name, relative_error(gram, truth)))
    with labels_in_range():  # as in `fit_step`
        return Section("ops", "`accumulate`", "rows", measure(cases, x.device, problem.budget))


def woodbury(problem: head.Problem, rows: int) -> Section:
    """The operator alone, which does just what the same algebra does in torch."""
    x, y = (part[:rows] for part in problem.rows)
    h, cases, weights = problem.head(problem.width).expand(x), [], []
    for name, update in (("Woodbury in torch", reference.woodbury), ("kernels", ops.woodbury)):
        inverse = torch.eye(problem.width, dtype=torch.float64, device=x.device)
        weights.append(inverse.new_zeros(problem.width, int(y.max()) + 1))
        work = partial(update, h, y, inverse, weights[-1])
        work()
        cases.append(
            Case(name, work, rows, name == "kernels", relative_error(weights[-1], weights[0]))
        )
    with labels_in_range():
        lines = measure(cases, x.device, problem.budget / 6)
    return Section("woodbury", f"`woodbury`, {rows} rows", "rows", lines)


def gpu_with_kernels() -> torch.device:
    """On any other device the table would give the kernels' name to the fallback's times."""
    if torch.cuda.is_available():
        device = torch.device("cuda", torch.cuda.current_device())
        if isinstance(devices.backend(device), Kernels):
            return device
    sys.exit(f"no GPU runs the CUDA kernels: {devices.describe_devices()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    if rehearsal := parser.parse_args().rehearse:
        problem = head.Problem(128, torch.device("cpu"), patience=0.05, budget=0)
        print("A rehearsal on the CPU. These are not GPU times.")
    else:
        problem = head.Problem(8192, gpu_with_kernels())
    print(machine.describe(problem.device), end="\n\n")
    suites = [
        partial(head.fitting, problem, ("float64", "int8")),
        partial(operators, problem),
        partial(head.predicting, problem),
        *(partial(woodbury, problem, rows) for rows in (16, 64, 256)),
        *(partial(head.updating, problem, rows) for rows in (16, 64, 256)),
        *([] if rehearsal else [partial(encoder.encoding, problem.device)]),
    ]
    for suite in suites:
        print(report.markdown(asdict(suite())), flush=True)


if __name__ == "__main__":
    main()
