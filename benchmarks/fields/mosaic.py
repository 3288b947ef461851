"""Predicts a 6,000 × 6,000 mosaic of a set's test images with `segacil predict`, and holds its
score against that of the same images predicted one by one.

Usage: python -m benchmarks.fields.mosaic SET ... (Linux)
"""

import sys
import tempfile
from pathlib import Path
from subprocess import check_output

import numpy as np
import torch
from PIL import Image

import segacil_ext as sx
from benchmarks.fields.__main__ import miou, mosaic
from benchmarks.fields.methods import examples

SIDE = 6000

_COMMAND = """
import atexit, benchmarks.machine as machine, segacil_ext.cli as cli
atexit.register(lambda: print(machine.memory("VmHWM")))
cli.main()
"""


def segacil(*arguments):
    """Returns the process's peak memory."""
    return int(check_output([sys.executable, "-c", _COMMAND, *arguments]).split()[-1])


def measure(folder, work):
    segacil("learn", work / "model", "--data", folder / "train")
    images, masks = zip(*examples(folder / "test"), strict=True)
    Image.fromarray(mosaic(images, SIDE).movedim(0, -1).numpy()).save(work / "mosaic.png")
    peak = segacil("predict", work / "model", work / "mosaic.png", "--out", work / "out")
    whole = torch.from_numpy(np.array(Image.open(work / "out/mosaic.png")))
    pieces = mosaic(list(map(sx.Segmenter.load(work / "model").predict, images)), SIDE)
    scores = (miou(lambda mask: mask, [(mask, mosaic(masks, SIDE))]) for mask in (pieces, whole))
    return *scores, peak / 1e9


if __name__ == "__main__":
    print("| | mIoU of the pieces | of the mosaic | GB |\n| --- |" + " ---: |" * 3)
    for folder in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as work:
            figures = measure(folder, Path(work))
        print("| {} | {:.1f} | {:.1f} | {:.2f} |".format(folder.name, *figures), flush=True)
