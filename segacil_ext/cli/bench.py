"""`segacil bench`: how fast it is on this machine."""

from typing import Annotated

import typer

from segacil_ext.cli import options, output
from segacil_ext.settings import HeadSettings


def bench(
    width: Annotated[int, typer.Option(help="The size of the expansion.")] = HeadSettings.width,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Time learning, prediction and the encoder beside the strongest peers that run here."""
    from segacil_ext.bench import report, run
    from segacil_ext.workflows.devices import choose_device

    results = run(width, choose_device(device), output.ConsoleProgress())
    if json:
        return output.show_json(results)
    output.show(", ".join(f"{name}: {value}" for name, value in results["machine"].items()))
    for section in results["sections"]:
        output.show(f"\n{section['title']}")
        if section["lines"]:
            output.show_table(report.headers(section), report.rows(section), text=1)
        for note in section["notes"]:
            output.show(note)
    return None
