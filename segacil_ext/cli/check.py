"""`segacil check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from segacil_ext.cli import options, output
from segacil_ext.labels.classes import VOID
from segacil_ext.settings import MaskSettings

if TYPE_CHECKING:
    from segacil_ext.labels.findings import Findings
    from segacil_ext.labels.survey import Survey


def check(
    data: Annotated[Path, typer.Argument(help="A labelled folder.", show_default=False)],
    split: Annotated[
        str | None, typer.Option(help="Only this split.", show_default="train and val")
    ] = None,
    json: options.Json = False,
    sheet: Annotated[
        Path | None, typer.Option(help="Draw a few images with their masks into this PNG.")
    ] = None,
    unlabelled: options.Unlabelled = None,
    threshold: options.Threshold = None,
    voc_colours: options.VocColours = False,
    outside: options.Outside = None,
    objects: options.Objects = False,
) -> None:
    """List every problem of a folder, and the pixels of each class."""
    masks = MaskSettings(unlabelled, threshold, voc_colours, outside, objects)

    from segacil_ext.labels.folder import check_splits
    from segacil_ext.workflows.check import check_place, write_sheet

    if sheet:
        check_place(sheet)
    progress = output.ConsoleProgress()
    report: dict[str, Any] = {"splits": {}, "problems": [], "warnings": []}
    try:
        results = check_splits(data, split, progress, masks)
    except (OSError, ValueError) as error:
        if json:
            output.show_json({**report, "problems": [output.explained(error)]})
        raise
    for survey, findings in results:
        if not findings.problems:
            with findings.collecting():
                survey.require_objects()
        report["splits"][survey.dataset.split or "all"] = survey.totals()
        for kind in ("problem", "warning"):
            report[f"{kind}s"] += map(output.explained, findings.by_kind()[kind])
        if not json:
            _show(survey, findings)
    if json:
        output.show_json(report)
    if sheet and any(survey.readings for survey, _ in results):
        write_sheet([survey for survey, _ in results], sheet)
        output.note(f"Wrote {sheet}")
    if report["problems"]:
        raise ValueError(f"{data} has {output.count(len(report['problems']), 'problem')}")
    output.show("No problems", stderr=json)


def _show(survey: "Survey", findings: "Findings") -> None:
    output.show(survey.dataset.description)
    names = {**dict(enumerate(survey.dataset.classes.names)), VOID: "(void)"}
    rows = [(n, str(survey.images(c)), f"{survey.pixels(c):,}") for c, n in names.items()]
    output.show_table(("class", "images", "pixels"), rows, text=1)
    for kind, messages in findings.by_kind().items():
        for message in messages:
            output.show(f"{kind}: {output.explained(message)}")
