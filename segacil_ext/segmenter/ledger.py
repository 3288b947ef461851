"""What each image has added to the sums, so that exactly that can be taken out again.

An entry has a key, which is a hash of the image. The rest is masked by another hash of the image,
so only the image itself opens it: the labels of its rows, where those are if they were picked, its
mask's classes, and a hash of the rows. It holds no pixel's colour and no feature.
"""

import base64
import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.data.classes import BACKGROUND, ids_by_key
from segacil_ext.encoders.preprocessing import as_floats
from segacil_ext.files.container import raw_bytes
from segacil_ext.head.inputs import IGNORED, MAX_CLASSES
from segacil_ext.segmenter.history import Entry, History, Place, StepRecord


@dataclass(frozen=True)
class Contribution:
    """An entry, opened. Classes have today's ids."""

    labels: Tensor  # of each row
    guessed: Tensor  # which of those are pseudo-labels
    held: frozenset[int]  # the classes of the whole mask, with background
    grid: Sequence[int] = ()
    rows_hash: str = ""  # this and the grid are empty for an image that format version 1 learned
    picks: Tensor | None = None  # as `Featuriser.picks` gave them
    mask: Tensor | None = None  # whole, where a later step's marks may change the picks

    def at(self, picks: Tensor | None) -> "Contribution":
        """Its labels at other picks. One that it has no row for is IGNORED."""
        if picks is None or self.picks is None:
            return self
        index = torch.searchsorted(self.picks, picks)
        index.masked_fill_(pad(self.picks, (0, 1), value=-1)[index] != picks, -1)
        labels, guessed = pad(self.labels, (0, 1), value=IGNORED), pad(self.guessed, (0, 1))
        return replace(self, labels=labels[index], guessed=guessed[index], picks=picks)


class ImageId:
    """It is the same for an image as bytes and as floats."""

    def __init__(self, image: Tensor) -> None:
        self._image = image

    @cached_property
    def content(self) -> bytes:
        image = self._image.cpu()
        if image.is_floating_point():
            image, levels = image.float(), (image.float() * 255).round().clamp(0, 255).byte()
            image = levels if torch.equal(as_floats(levels), image) else image
        return self._hash(image.movedim(0, -1), str(image.dtype))  # as decoders lay it out

    @cached_property
    def content_in_version_1(self) -> bytes:
        return self._hash(as_floats(self._image).float())

    def _hash(self, pixels: Tensor, salt: str = "") -> bytes:
        digest = hashlib.sha256(f"{tuple(self._image.shape)}{salt}".encode())
        digest.update(raw_bytes(pixels))
        return digest.digest()


def hash_rows(rows: Tensor) -> str:
    return hashlib.sha256(raw_bytes(rows)).hexdigest()[:32]


def seal(image: ImageId, copy: int, step_id: str, made: Contribution) -> Entry:
    """`copy` counts from 1 among a step's equal images, since joint learning counts each."""
    key = _key(image.content, copy)
    about: list[object] = [sorted(made.held), list(made.grid), made.rows_hash]
    arrays = [(made.labels + MAX_CLASSES * made.guessed).numpy().astype("<i2")]
    if made.picks is not None:
        about += [len(made.picks), None if made.mask is None else list(made.mask.shape)]
        arrays.append(np.diff(made.picks.numpy(), prepend=0).astype("<u4"))
    if made.mask is not None:
        arrays.append(made.mask.cpu().numpy().astype("<i2", order="C", copy=False))
    packer = zlib.compressobj(1 if arrays[1:] else -1)  # the default is slow on many rows
    parts = [memoryview(json.dumps(about).encode() + b"\n"), *(array.data for array in arrays)]
    packed = b"".join([*map(packer.compress, parts), packer.flush()])
    masked = _masked(packed, image.content, key, step_id)
    return Entry(key, base64.b64encode(masked).decode())


class Ledger:
    """Finds and opens the entries of a history's steps."""

    def __init__(self, history: History, names: Sequence[str]) -> None:
        self._steps = {step.id: step for step in history.steps}
        self._known, self._removed = ids_by_key(names), history.removed()
        self._has_version_1 = any(map(_is_version_1, history.steps))

    def places(self, image: ImageId) -> list[Place]:
        """Of every entry that the image has had, in the order of the steps."""
        order = {step_id: index for index, step_id in enumerate(self._steps)}
        return sorted(self._copies(image), key=lambda place: (order[place[0]], place[1]))

    def counting(self, places: Sequence[Place]) -> list[Place]:
        """Those whose rows are in the sums."""
        return [place for place in places if place not in self._removed]

    def of_copy(self, image: ImageId, copy: int) -> list[Place]:
        contents = [image.content, *([image.content_in_version_1] if self._has_version_1 else [])]
        return [
            place for content in contents for place in self._places.get(_key(content, copy), ())
        ]

    def open(self, image: ImageId, place: Place) -> Contribution:
        step = self._steps[place[0]]
        entry = step.entries[place[1]]
        assert entry is not None
        if step.keeping == "overtaken":
            raise ValueError(
                "its earlier labels are unknown: the head was changed outside the model's steps"
            )
        old = step.keeping == "version 1"
        content = image.content_in_version_1 if old else image.content
        data = zlib.decompress(_masked(base64.b64decode(entry.sealed), content, entry.key, step.id))
        about, data = (b'[[], [], ""]', data) if old else data.split(b"\n", 1)
        held, grid, rows_hash, *picked = json.loads(about)
        count, shape = picked or (len(data) // 2, None)
        stored = torch.from_numpy(np.frombuffer(data, "<i2", count).astype(np.int64))
        guessed = stored >= MAX_CLASSES
        labels = stored - MAX_CLASSES * guessed
        used = set(labels.unique().tolist()) - {IGNORED}
        held = held or used | {BACKGROUND}
        table = self._table(step, used.union(held))
        picks = mask = None
        if picked:
            picks = torch.from_numpy(np.frombuffer(data, "<u4", count, 2 * count).cumsum(dtype=int))
        if shape:
            ids = np.frombuffer(data, "<i2", offset=6 * count).reshape(shape)
            mask = torch.from_numpy(table.short().numpy()[ids])
        classes = frozenset(table[list(held)].tolist())
        return Contribution(table[labels], guessed, classes, grid, rows_hash, picks, mask)

    @cached_property
    def _places(self) -> dict[str, list[Place]]:
        places = defaultdict(list)
        for step in self._steps.values():
            for index, entry in enumerate(step.entries):
                if entry:
                    places[entry.key].append((step.id, index))
        return places

    def _copies(self, image: ImageId) -> Iterator[Place]:
        for copy in count(1):
            if not (found := self.of_copy(image, copy)):
                return
            yield from found

    def _table(self, step: StepRecord, used: set[int]) -> Tensor:
        """From the step's ids to today's. IGNORED indexes the last place."""
        ids = step.ids(self._known)
        if lost := [step.class_names[label] for label in used if ids[label] is None]:
            raise ValueError(
                f"its earlier labels are unknown: it was learned with {lost[0]!r}, which the model "
                "no longer names"
            )
        return torch.tensor([*(label or BACKGROUND for label in ids), IGNORED])


def _is_version_1(step: StepRecord) -> bool:
    return step.keeping == "version 1"


def _key(content: bytes, copy: int) -> str:
    return hashlib.sha256(content + b"%d" % copy).hexdigest()[:32]


def _masked(data: bytes, content: bytes, key: str, step_id: str) -> bytes:
    mask = hashlib.shake_256(content + key.encode() + step_id.encode()).digest(len(data))
    return (np.frombuffer(data, np.uint8) ^ np.frombuffer(mask, np.uint8)).tobytes()
