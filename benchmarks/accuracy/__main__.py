"""Prints the tables of docs/results.md. Started again, it does only the runs that are missing."""

import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.accuracy import few_images
from benchmarks.accuracy.finetuning import FineTunedHead
from benchmarks.accuracy.tables import TABLES, TRAINED, Row, Table
from segacil_ext.cli.output import ConsoleProgress, percentage
from segacil_ext.data.layouts.voc import find_root
from segacil_ext.data.text import read_lines
from segacil_ext.experiment.folder import RunFolder
from segacil_ext.experiment.run import Run
from segacil_ext.files.container import raw_bytes
from segacil_ext.segmenter.storage import FORMAT
from segacil_ext.settings import Resources, run_settings
from segacil_ext.team import Team

FEW_IMAGES = "few_images"


def held_out(data: Path, folder: Path) -> Path:
    """A VOC folder whose val split is every third of the training images."""
    root = (find_root(data) or data).resolve()
    stems = read_lines(root / "ImageSets/Segmentation/train.txt")
    lists = folder / "ImageSets/Segmentation"
    lists.mkdir(parents=True, exist_ok=True)
    (lists / "val.txt").write_text("\n".join(stems[2::3]))
    (lists / "train.txt").write_text("\n".join(s for n, s in enumerate(stems) if n % 3 != 2))
    for name in ("JPEGImages", "SegmentationClass", "class_names.txt"):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(root / name)
    return folder


def folder_of(row: Row, out: Path) -> RunFolder:
    return RunFolder(out / "-".join(re.findall(r"[\w.]+", row.label)))


def measure(table: Table, row: Row, data: Path, out: Path) -> dict[str, Any]:
    """The last step's scores, and hashes in place of the model, which is large."""
    folder = folder_of(row, out)
    summary = folder.root / "summary.json"
    if not summary.exists():
        flags = table.flags | row.flags
        if flags["encoder"] == TRAINED:
            flags["encoder"] = str(folder_of(table.rows[0], out).encoder)
        if row.fine_tuning:
            flags["head_kind"] = FineTunedHead.kind
        job = Run(data, folder.root, run_settings(**flags), Resources(), ConsoleProgress(), Team())
        miou = job.execute()["steps"][-1]["miou"]
        with FORMAT.open(folder.model) as contents:
            head = contents.part("head").tensors
        digest = hashlib.sha256(b"".join(raw_bytes(head[name]) for name in sorted(head)))
        summary.write_text(json.dumps({"miou": miou, "head": digest.hexdigest()[:8]}))
        folder.model.unlink()
    return json.loads(summary.read_text())


def main(
    data: Annotated[Path, typer.Option(help="Pascal VOC, or a sample of it.")],
    out: Path = Path("runs/accuracy"),
    only: Annotated[list[str] | None, typer.Option(help=", ".join([*TABLES, FEW_IMAGES]))] = None,
) -> None:
    split = held_out(data, out / "held-out/VOC2012")
    for name in only or [*TABLES, FEW_IMAGES]:
        if name == FEW_IMAGES:
            few_images.print_table(split)
            continue
        table = TABLES[name]
        source = split if table.held_out else data
        results = [measure(table, row, source, out / name) for row in table.rows]
        print(f"\n| {table.title} | old | new | all | head |\n| --- | ---: | ---: | ---: | --- |")
        for row, result in zip(table.rows, results, strict=True):
            scores = " | ".join(map(percentage, result["miou"].values()))
            print(f"| {row.label} | {scores} | `{result['head']}` |", flush=True)


typer.run(main)
