"""An entry of the ledger: all that a model knows of one image, sealed by that image.

Its key is a hash of the image, and the rest is masked by another, so only the image itself opens
it. It holds no pixel's colour and no feature. Within the seal, and compressed, lie:

    JSON: classes held, grid, rows, their hash, is_sketch, classes covered, backfills │ "\\n" │ the
    gaps between the rows' numbers, uint32 │ each row's pseudo-label or 0, int16 │ the marks' runs

With objects, the JSON ends with the number of those runs, and the objects' runs follow them.
"""

import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import torch

from segacil_ext.features.picks import Picks
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.labels.marks import Marks, looked_up
from segacil_ext.labels.runs import run_type, runs_of, spread
from segacil_ext.raster.packed import kept
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size

VERSION = 4  # of the model file that first had this layout


class Entry(NamedTuple):
    key: str
    sealed: bytes
    version: int
    is_deep: bool  # as its raster was
    # Equal images share a key, and are told apart by these.
    copy: int = 0  # counts from 1, since joint learning counts each. Or else 0, and the key tells
    stack: str = ""  # the same for all slices of one stack
    file: str = ""  # a hash of its file's name
    # Only where it has pseudo-labels, so that it can be named if their teacher was wrong.
    guessed: Sequence[int] = []
    name: str = ""


@dataclass(frozen=True)
class Learned:
    """An entry, opened."""

    marks: Marks
    picks: Picks  # as the sums have them, so with any pseudo-labels
    backfills: frozenset[str] = frozenset()  # that give its rows soft labels

    def guesses(self) -> Picks:
        """Its picks, with background for all but the pseudo-labels."""
        marked = Picks.of(self.marks, self.picks.grid, self.picks.numbers).labels
        return self.picks.labelled(self.picks.labels.where(self.picks.labels != marked, BACKGROUND))

    def renumbered(self, ids: list[int]) -> "Learned":
        """With class c as class ids[c]."""
        if ids == list(range(len(ids))):
            return self
        table, marks = np.array([*ids, IGNORED], np.int16), self.marks  # IGNORED indexes the last
        also, own = table[list(marks.held)].tolist(), kept(marks.ids.map(partial(looked_up, table)))
        labels = torch.from_numpy(table).long()[self.picks.labels]
        marks = Marks(own, also=also, is_sketch=marks.is_sketch, objects=marks.objects).covering(
            ids[c] for c in marks.covers
        )
        return replace(self, marks=marks, picks=self.picks.labelled(labels))


def key_of(image_id: bytes, number: int = 1) -> str:
    return hashlib.sha256(image_id + b"%d" % number).hexdigest()[:32]


def file_of(raster: Raster) -> str:
    return hashlib.sha256(raster.id + ascii(PurePath(raster.name).name).encode()).hexdigest()[:8]


def seal(learned: Learned, raster: Raster, copy: int, stack: str, step_id: str) -> Entry:
    marks, picks, packer = learned.marks, learned.picks, zlib.compressobj(1)
    about = [sorted(marks.held), picks.grid, len(picks), picks.rows_hash, marks.is_sketch]
    about += sorted(marks.covers), sorted(learned.backfills)
    about += [sum(map(len, marks.runs()))] if marks.objects else []
    gaps, guesses = np.diff(picks.numbers.numpy(), prepend=0), learned.guesses().labels.numpy()
    parts = [
        packer.compress(json.dumps(about).encode() + b"\n"),
        packer.compress(gaps.astype("<u4").tobytes() + guesses.astype("<i2").tobytes()),
        *(packer.compress(runs.tobytes()) for runs in marks.runs()),
        *(packer.compress(r.tobytes()) for band in marks.objects or () for r in runs_of(band)),
        packer.flush(),
    ]
    guessed = np.unique(guesses[guesses > BACKGROUND]).tolist()
    facts = raster.is_deep, copy, stack, file_of(raster), guessed, raster.name * bool(guessed)
    entry = Entry(key_of(raster.id), b"".join(parts), VERSION, *facts)
    return entry._replace(sealed=_masked(entry, raster.id, step_id))


def unseal(entry: Entry, image_id: bytes, step_id: str) -> bytes:
    return zlib.decompress(_masked(entry, image_id, step_id))


def read(data: bytes, size: Size) -> Learned:
    """What `unseal` gives, for an image of that size."""
    about, data = data.split(b"\n", 1)
    held, (rows, columns), count, rows_hash, is_sketch, covers, backfills, *runs = json.loads(about)
    numbers = torch.from_numpy(np.frombuffer(data, "<u4", count).cumsum(dtype=np.int64))
    guesses = torch.from_numpy(np.frombuffer(data, "<i2", count, 4 * count).astype(np.int64))
    ids = np.frombuffer(data, run_type("<i2"), runs[0] if runs else -1, 6 * count)
    rest = np.frombuffer(data, run_type("<i4"), offset=6 * count + ids.nbytes)
    objects = spread(rest, size) if runs else None
    marks = Marks(spread(ids, size), covers, also=held, is_sketch=is_sketch, objects=objects)
    picks = Picks.of(marks, (rows, columns), numbers)
    picks = replace(picks, labels=picks.labels + guesses, rows_hash=rows_hash)
    return Learned(marks, picks, frozenset(backfills))


def _masked(entry: Entry, image_id: bytes, step_id: str) -> bytes:
    """No two entries have one mask."""
    place = f"{entry.key}{step_id}{entry.copy or ''}{entry.stack}{entry.file}"
    mask = hashlib.shake_256(image_id + place.encode()).digest(len(entry.sealed))
    return (np.frombuffer(entry.sealed, np.uint8) ^ np.frombuffer(mask, np.uint8)).tobytes()
