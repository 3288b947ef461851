"""Converts the ledger's entries of format versions 1 to 3, which only their images can open.

Most hold the labels of their rows and no more, so their marks are a sketch.
"""

import hashlib
import json
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.preprocessing import as_floats
from segacil_ext.features import Recipe
from segacil_ext.features.picks import Picks
from segacil_ext.files.container import raw_bytes
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.labels.marks import Marks
from segacil_ext.learning import entries
from segacil_ext.learning.entries import Entry, Learned
from segacil_ext.learning.move import OTHER_ROWS
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size, whole

_GUESSED = 4096  # was added to a pseudo-label


def open_any(entry: Entry, step_id: str, raster: Raster, recipe: Recipe) -> Learned:
    data = entries.unseal(entry, image_id(raster, entry.version), step_id)
    if entry.version == 1:
        return _from_version_1(data, raster.size, recipe.view(raster).numbering)
    if entry.version == 2:
        return _from_version_2(data, raster.size)
    if entry.version == 3:  # it lists neither the classes covered nor any backfills
        data = data.replace(b"]\n", b", [], []]\n", 1)
    return entries.read(data, raster.size)


def image_id(raster: Raster, version: int) -> bytes:
    if version > 1:
        return raster.id
    digest = hashlib.sha256(str(raster.shape).encode())
    digest.update(raw_bytes(as_floats(raster.read(whole(raster.size))).float()))
    return digest.digest()


def may_trust(recipe: Recipe) -> bool:
    """Whether it should give the rows that version 1 kept no hash of. Those were float32."""
    return not isinstance(recipe.encoder, Encoder) or recipe.encoder.precision == "float32"


def _from_version_1(data: bytes, size: Size, grid: Size) -> Learned:
    """Each cell's label. It has no hash of the rows, and only the encoder can tell their grid."""
    labels = _labels(data, len(data) // 2)
    if len(labels) != grid[0] * grid[1]:
        raise ValueError(OTHER_ROWS)
    picks = Picks(grid, torch.arange(len(labels)), labels)
    return Learned(Marks(picks.drawn(size), is_sketch=True), picks)


def _from_version_2(data: bytes, size: Size) -> Learned:
    """JSON, and then the labels. Where rows were picked, their gaps follow, and perhaps a mask."""
    about, data = data.split(b"\n", 1)
    held, (rows, columns), rows_hash, *picked = json.loads(about)
    count, has_mask = picked or (len(data) // 2, False)
    stored, grid, numbers = _labels(data, count), (rows, columns), torch.arange(count)
    if picked:
        gaps = np.frombuffer(data, "<u4", count, 2 * count)
        grid, numbers = size, torch.from_numpy(gaps.cumsum(dtype=np.int64))
    guessed = stored >= _GUESSED
    picks = Picks(grid, numbers, stored - _GUESSED * guessed, rows_hash)
    if has_mask:
        mask = np.frombuffer(data, "<i2", offset=6 * count).reshape(size)
        return Learned(Marks(mask, also=held), picks)
    marked = replace(picks, labels=stored.masked_fill(guessed, BACKGROUND))
    return Learned(Marks(marked.drawn(size), also=held, is_sketch=True), picks)


def _labels(data: bytes, count: int) -> Tensor:
    return torch.from_numpy(np.frombuffer(data, "<i2", count).astype(np.int64))
