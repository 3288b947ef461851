"""One of three workers. It goes through every case, and saves how each ended."""

import os
import signal
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

import segacil_ext as sx
from tests import folders
from tests.support import Patches, rows, sums


def steps():
    """Two steps of three batches. The last batch is empty, and only the first has class 6."""
    first, second = (
        [rows(4200, seed=1), rows(30, seed=2), rows(0)],
        [rows(9, classes=7), rows(5), rows(0)],
    )
    return first, second


def pictures(label):
    for seed in range(3):
        image, truth = map(torch.from_numpy, folders.scene(seed))
        yield [image.permute(2, 0, 1)], [truth * (truth == label)]


def segmenter(revisit):
    torch.manual_seed(0)
    return sx.Segmenter(Patches(), sx.AnalyticHead(12, 64), folders.LOOKS, revisit=revisit)


def attempt(model, batches, group, **options):
    """The error, and the head after it."""
    try:
        sx.fit_step(model, batches, group=group, **options)
    except (ValueError, RuntimeError) as error:
        return f"{type(error).__name__}: {error}", sums(getattr(model, "head", model))
    return None, None


def main(rank, folder):
    store = dist.FileStore(str(folder / "store"), 3)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=3, timeout=timedelta(seconds=120)
    )
    everyone, pair = dist.group.WORLD, dist.new_group([0, 1])
    impatient = dist.new_group([0, 1, 2], timeout=timedelta(seconds=5))
    results = {}
    for size, group in ((3, everyone), (2, pair))[: 1 if rank == 2 else 2]:
        for precision in ("int8", "float64"):
            head = sx.AnalyticHead(12, 70, precision=precision)
            reports = [sx.fit_step(head, step[rank::size], group=group) for step in (*steps(), [])]
            results[size, precision] = sums(head), [report.rows for report in reports]
    for revisit in (False, True):
        model = segmenter(revisit)
        for label in (1, 2):  # each image comes back to another worker
            sx.fit_step(model, list(pictures(label))[(rank + label) % 3 :: 3], group=everyone)
        results["images", revisit] = sums(model.head), [vars(step) for step in model.history.steps]
    model.forget(folders.scene(0)[0])
    results["forgotten"] = sums(model.head)

    head, good = sx.AnalyticHead(12, 70), rows(9)
    sx.fit_step(head, *good)
    bad = (good[0] * torch.nan, good[1])
    results["bad batch"] = attempt(head, [good, bad if rank == 1 else good], everyone)
    results["woodbury"] = attempt(head, [good], everyone, method="woodbury")
    results["other seed"] = attempt(sx.AnalyticHead(12, 70, seed=rank), [good], everyone)
    results["bad image"] = attempt(
        segmenter(False),
        [(torch.ones(1, 3, 4, 4), torch.ones(1, 2, 2).long())] * (rank == 2),
        everyone,
    )
    results["same image"] = attempt(segmenter(True), pictures(1), everyone)
    if rank < 2:
        results["silent"] = attempt(head, [good], impatient)
    dist.barrier()

    def dying():
        yield good
        if rank == 2:
            torch.save(results, folder / "2.pt")
            os.kill(os.getpid(), signal.SIGKILL)

    results["killed"] = attempt(head, dying(), everyone)
    torch.save(results, folder / f"{rank}.pt")
    os._exit(0)  # there is no group left to close


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
