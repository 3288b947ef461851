"""A section of results as the cells of a table."""

from collections.abc import Iterator, Mapping
from typing import Any


def headers(section: Mapping[str, Any]) -> tuple[str, ...]:
    unit = section["unit"]
    return "case", unit, f"{unit}/s", "× best peer", "error", *["on own h"] * _has_own(section)


def rows(section: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    for line in section["lines"]:
        errors = line["error"], *[line["own_error"]] * _has_own(section)
        rate = f"{line['rate']:,.{2 * (line['rate'] < 100)}f}"
        shown = ("" if error is None else f"{error:.0e}" for error in errors)
        yield line["name"], f"{line['count']:,}", rate, f"{line['ratio']:.2f}", *shown


def markdown(section: Mapping[str, Any]) -> str:
    _, *titles = headers(section)
    table = [(section["title"], *titles), ("---", *["---:"] * len(titles)), *rows(section)]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in table), "", *section["notes"], ""])


def _has_own(section: Mapping[str, Any]) -> bool:
    return any(line["own_error"] is not None for line in section["lines"])
