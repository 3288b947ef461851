"""`Record`: all that a model is, as its file holds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from torch import nn

from segacil_ext.dyson import DysonHead
from segacil_ext.encoders import storage
from segacil_ext.files.atomic import StrPath
from segacil_ext.files.container import Contents, Format, as_tensor, packed, raw_bytes, unpacked
from segacil_ext.head import AnalyticHead
from segacil_ext.head.base import Head
from segacil_ext.head.finetuned import FineTunedHead
from segacil_ext.head.scoring import ScoringHead
from segacil_ext.labels.matching import Successor
from segacil_ext.learning.entries import Entry
from segacil_ext.learning.history import Backfill, History, StepRecord
from segacil_ext.learning.object_sums import ObjectSums
from segacil_ext.scoring.relief import Lore
from segacil_ext.segmenter.migrations import UPGRADES

FORMAT = Format("model", UPGRADES)

# What a run's folder calls them.
ENCODER_FILE, MODEL_FILE = "encoder.safetensors", "model.safetensors"

HEADS: dict[str, type[Head]] = {
    head.kind: head for head in (AnalyticHead, DysonHead, FineTunedHead, ScoringHead)
}


class Record(NamedTuple):
    encoder: nn.Module
    head: Head
    history: History
    settings: dict[str, Any]  # the rest, as JSON
    object_sums: ObjectSums | None
    lore: Lore | None

    def save(self, path: StrPath) -> None:
        parts = {
            "encoder": storage.to_contents(self.encoder),
            "head": self.head.to_contents(),
            "history": _to_contents(self.history),
        }
        parts |= {"lore": self.lore.to_contents()} if self.lore else {}
        contents = Contents.join(parts, **self.settings, head_kind=self.head.kind)
        contents.tensors.update(
            self.object_sums.named() if self.object_sums and self.head.has_sums else {}
        )
        FORMAT.save(path, contents)


@contextmanager
def opened(path: StrPath, template: nn.Module | None, *, to_predict: bool) -> Iterator[Record]:
    """If it is only `to_predict`, G and the ledger are not even read."""

    def unwanted(names: list[str]) -> list[str]:
        return ["history.ledger", "history.sealed", *["head.gram"] * ("head.weight" in names)]

    with FORMAT.open(path, unwanted if to_predict else None) as contents:
        kind = HEADS[contents.settings["head_kind"]]
        yield Record(
            storage.from_contents(contents.part("encoder"), template),
            (kind.for_predicting if to_predict else kind.from_contents)(contents.part("head")),
            _from_contents(contents.part("history")),
            contents.settings,
            ObjectSums.among(contents.tensors),
            Lore.from_contents(contents.part("lore")) if "lore" in contents.settings else None,
        )


def _to_contents(history: History) -> Contents:
    """Its long lists go into tensors, since safetensors limits its header. The entries' sealed
    parts lie end to end, and the ledger gives the length of each."""
    steps = [dict(vars(step)) for step in history.steps]
    marked = [step.pop("marked") for step in steps]
    listed = [[e and e._replace(sealed=len(e.sealed)) for e in s.pop("entries")] for s in steps]
    ledger = [(own, step.pop("removed")) for own, step in zip(listed, steps, strict=True)]
    sealed = b"".join(entry.sealed for step in history.steps for entry in step.entries if entry)
    backfills = [(step.pop("backfills"), step.pop("shares")) for step in steps]
    lists = {"marked": marked, "ledger": ledger, "backfills": backfills}
    tensors = {name: packed(own) for name, own in lists.items()} | {"sealed": as_tensor(sealed)}
    return Contents(tensors, {"steps": steps, "former": history.former})


def _from_contents(contents: Contents) -> History:
    """A reader that only predicts leaves the ledger out."""
    steps, tensors = contents.settings["steps"], contents.tensors
    nothing: Any = [([], [])] * len(steps)
    ledger, backfills = (
        unpacked(tensors[name]) if name in tensors else nothing for name in ("ledger", "backfills")
    )
    lengths = (entry[1] for entries, _ in ledger for entry in entries if entry)
    sealed = (
        bytes(raw_bytes(tensors["sealed"][start:stop]))
        for start, stop in pairwise(accumulate(lengths, initial=0))
    )
    records = (
        StepRecord(
            **step | {"apart": [(tuple(own), n) for own, n in step.get("apart", ())]},
            marked=[(tuple(labels), count) for labels, count in marked],
            entries=[entry and Entry(*entry)._replace(sealed=next(sealed)) for entry in entries],
            removed=[(step_id, index) for step_id, index in removed],
            backfills=[Backfill(*one) for one in made],
            shares=dict(shares),
        )
        for step, marked, (entries, removed), (made, shares) in zip(
            steps, unpacked(tensors["marked"]), ledger, backfills, strict=True
        )
    )
    return History(
        records, {key: Successor(*heir) for key, heir in contents.settings["former"].items()}
    )
