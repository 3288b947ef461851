"""Prints the manual's tables of VOC. Started again, it does only the runs that are missing."""

import re
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated

import typer

from benchmarks.accuracy import few_images
from benchmarks.accuracy.tables import TABLES, TRAINED, Row, Table
from segacil_ext.cli.output import ConsoleProgress
from segacil_ext.experiment.folder import RunFolder
from segacil_ext.experiment.run import Run
from segacil_ext.labels.text import read_json
from segacil_ext.settings import Resources, run_settings
from segacil_ext.team import Team

FEW_IMAGES = "few_images"


def folder_of(row: Row, repeat: int, out: Path) -> RunFolder:
    return RunFolder(out / "-".join([*re.findall(r"[\w.]+", row.label), str(repeat)]))


def last_step(table: Table, row: Row, repeat: int, data: Path, out: Path) -> dict:
    """The model is large, and is deleted."""
    folder = folder_of(row, repeat, out)
    if not (folder.results.exists() and read_json(folder.results).get("finished")):
        flags = table.flags | row.flags | row.repeats[repeat]
        if flags["encoder"] == TRAINED:
            flags["encoder"] = str(folder_of(table.rows[0], 0, out).encoder)
        settings = run_settings(**flags, score_steps=False)
        resources = Resources(cache_dir=out.parent / "cache")
        Run(data, folder.root, settings, resources, ConsoleProgress(), Team()).execute()
        folder.model.unlink()
    return read_json(folder.results)["steps"][-1]


def spread(values: list[float | None], sign: str = "") -> str:
    if None in values:
        return "-"
    return f"{fmean(values):{sign}.1f}" + (f" ± {stdev(values):.1f}" if values[1:] else "")


def print_table(name: str, table: Table, data: Path, out: Path) -> None:
    last = "against the first row | runs that are better" if table.paired else "standard error"
    print(f"\n| {name} | runs | old | new | all | {last} |")
    print("| --- |" + " ---: |" * (5 + table.paired))
    first = None
    for row in table.rows:
        steps = [last_step(table, row, n, data, out) for n in range(len(row.repeats))]
        cells = [spread([step["miou"][group] for step in steps]) for group in ("old", "new", "all")]
        scores = [step["miou"]["all"] for step in steps]
        first = first or scores
        if table.paired:
            gains = [own - other for own, other in zip(scores, first, strict=True)]
            better = str(sum(gain > 0 for gain in gains))
            cells += ["", ""] if scores is first else [spread(gains, "+"), better]
        else:
            cells.append(f"{fmean(step['miou_error'] for step in steps):.1f}")
        print(f"| {row.label} | {len(steps)} | {' | '.join(cells)} |", flush=True)


def main(
    data: Annotated[Path, typer.Option(help="Pascal VOC, or a sample of it.")],
    streets: Annotated[Path | None, typer.Option(help="CamVid, or a sample of it.")] = None,
    out: Path = Path("runs/accuracy"),
    only: Annotated[list[str] | None, typer.Option(help=", ".join([*TABLES, FEW_IMAGES]))] = None,
) -> None:
    for name in only or [*TABLES, FEW_IMAGES]:
        if name == FEW_IMAGES:
            few_images.print_table(data, out / "cache")
        elif source := streets if TABLES[name].on_streets else data:
            print_table(name, TABLES[name], source, out / name)
        else:
            print(f"\n{name} is left out, since it needs --streets")


typer.run(main)
