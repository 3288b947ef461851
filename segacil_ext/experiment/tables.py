"""A report's rows, as a table for a terminal, a page, a spreadsheet or a paper."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from segacil_ext.experiment.report import MEASURES, Row, Spread
from segacil_ext.files.spreadsheets import as_text

_HEADERS = ("configuration", "runs", *(name.replace("_mb", " MB") for name in MEASURES))

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or the line before would take it for its length
    "*": "{*}",
    "-": "-{}",  # these join with their neighbours
    "`": r"\textasciigrave{}",
}


def as_columns(rows: Sequence[Row]) -> str:
    lines = [_HEADERS, *(_cells(row, str, " ± ") for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "".join(
        "  ".join([label.ljust(first), *map(str.rjust, figures, widths)]) + "\n"
        for label, *figures in lines
    )


def as_markdown(rows: Sequence[Row]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$!@:]", r"\\\g<0>", text)

    rule = ["---", *["---:"] * (len(_HEADERS) - 1)]
    lines = [_HEADERS, rule, *(_cells(row, escaped, " ± ") for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_csv(rows: Sequence[Row]) -> str:
    """Each measure's mean and deviation have a column, so that both are numbers."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*_HEADERS[:2], *(name + end for name in MEASURES for end in ("", "_std"))])
    for row in rows:
        pairs = ((s.mean, s.deviation) if s else (None, None) for s in row.measures.values())
        figures = (value and round(value, 4) for pair in pairs for value in pair)
        writer.writerow([as_text(_one_line(row.label)), row.runs, *figures])
    return text.getvalue()


def as_latex(rows: Sequence[Row]) -> str:
    """It needs no package."""

    def escaped(text: str) -> str:
        return re.sub(r"-\{\}(?!-)", "-", text.translate(str.maketrans(_LATEX)))

    header, *body = (
        " & ".join(line) + r" \\"
        for line in (_HEADERS, *(_cells(row, escaped, r" $\pm$ ") for row in rows))
    )
    begin = rf"\begin{{tabular}}{{l{'r' * (len(_HEADERS) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


FORMATS = {"text": as_columns, "markdown": as_markdown, "csv": as_csv, "latex": as_latex}


def _cells(row: Row, escaped: Callable[[str], str], plus_minus: str) -> Sequence[str]:
    def figure(spread: Spread | None) -> str:
        values = () if spread is None else (spread.mean, spread.deviation)
        return plus_minus.join(f"{value:z.1f}" for value in values if value is not None) or "-"

    return [escaped(_one_line(row.label)), str(row.runs), *map(figure, row.measures.values())]


def _one_line(text: str) -> str:
    """What cannot be printed is written as Python would."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
