"""An entry of the ledger: all that a model knows of one image, sealed by that image.

Its key is a hash of the image, and the rest is masked by another, so only the image itself opens
it. It holds no pixel's colour and no feature. Within the seal, and compressed, lie:

    JSON: classes held, grid, rows, their hash, is_sketch │ "\\n" │ the gaps between the rows'
    numbers, uint32 │ each row's pseudo-label or 0, int16 │ the runs of the marks
"""

import hashlib
import json
import zlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from segacil_ext.features.picks import Picks
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.labels.marks import Marks
from segacil_ext.labels.runs import run_type, runs_of, spread
from segacil_ext.raster.windows import Size, whole

VERSION = 3  # of the model file that first had this layout


class Entry(NamedTuple):
    key: str
    sealed: bytes
    version: int = VERSION


@dataclass(frozen=True)
class Learned:
    """An entry, opened."""

    marks: Marks
    picks: Picks  # as the sums have them, so with any pseudo-labels

    def guesses(self) -> Picks:
        """Its picks, with background for all but the pseudo-labels."""
        marked = Picks.of(self.marks, self.picks.grid, self.picks.numbers).labels
        return self.picks.labelled(self.picks.labels.where(self.picks.labels != marked, BACKGROUND))

    def renumbered(self, ids: list[int]) -> "Learned":
        """With class c as class ids[c]."""
        if ids == list(range(len(ids))):
            return self
        table, marks = np.array([*ids, IGNORED], np.int16), self.marks  # IGNORED indexes the last
        also, own = table[list(marks.held)].tolist(), table[marks.read(whole(marks.size))]
        labels = torch.from_numpy(table).long()[self.picks.labels]
        return Learned(
            Marks(own, also=also, is_sketch=marks.is_sketch), self.picks.labelled(labels)
        )


def key_of(image_id: bytes, copy: int) -> str:
    """`copy` counts from 1 among a step's equal images, since joint learning counts each."""
    return hashlib.sha256(image_id + b"%d" % copy).hexdigest()[:32]


def seal(learned: Learned, image_id: bytes, copy: int, step_id: str) -> Entry:
    marks, picks, packer = learned.marks, learned.picks, zlib.compressobj(1)
    about = sorted(marks.held), picks.grid, len(picks), picks.rows_hash, marks.is_sketch
    gaps, guesses = np.diff(picks.numbers.numpy(), prepend=0), learned.guesses().labels.numpy()
    parts = [
        packer.compress(json.dumps(about).encode() + b"\n"),
        packer.compress(gaps.astype("<u4").tobytes() + guesses.astype("<i2").tobytes()),
        *(packer.compress(runs.tobytes()) for runs in runs_of(marks.read(whole(marks.size)))),
        packer.flush(),
    ]
    key = key_of(image_id, copy)
    return Entry(key, _masked(b"".join(parts), image_id, key, step_id))


def unseal(entry: Entry, image_id: bytes, step_id: str) -> bytes:
    return zlib.decompress(_masked(entry.sealed, image_id, entry.key, step_id))


def read(data: bytes, size: Size) -> Learned:
    """What `unseal` gives, for an image of that size."""
    about, data = data.split(b"\n", 1)
    held, (rows, columns), count, rows_hash, is_sketch = json.loads(about)
    numbers = torch.from_numpy(np.frombuffer(data, "<u4", count).cumsum(dtype=np.int64))
    guesses = torch.from_numpy(np.frombuffer(data, "<i2", count, 4 * count).astype(np.int64))
    ids = spread(np.frombuffer(data, run_type("<i2"), offset=6 * count), size)
    marks = Marks(ids, also=held, is_sketch=is_sketch)
    picks = Picks.of(marks, (rows, columns), numbers)
    return Learned(marks, replace(picks, labels=picks.labels + guesses, rows_hash=rows_hash))


def _masked(data: bytes, image_id: bytes, key: str, step_id: str) -> bytes:
    mask = hashlib.shake_256(image_id + key.encode() + step_id.encode()).digest(len(data))
    return (np.frombuffer(data, np.uint8) ^ np.frombuffer(mask, np.uint8)).tobytes()
