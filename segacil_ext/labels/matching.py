"""Which of a model's classes a folder's names stand for."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from segacil_ext.labels.classes import BACKGROUND, VOID, is_background, name_key
from segacil_ext.labels.survey import Survey
from segacil_ext.labels.table import ClassTable


class Successor(NamedTuple):
    """Of a name that a model no longer has."""

    name: str
    by_joining: bool


Former = Mapping[str, Successor]  # by the `name_key` of the former name


class Match(NamedTuple):
    table: ClassTable  # the model's, with any class that it lacked
    ids: list[int]  # in it, of the folder's classes
    notes: list[str]  # how a name was understood


def match_folder(table: ClassTable, former: Former, survey: Survey) -> Match:
    """The list of a painted folder is its model's own, so it has no former names."""
    listed = survey.dataset.classes
    names = followed(listed.names, table, {} if survey.painted else former)
    looks: list[Any] = [listed.given_colours, listed.given_codes]
    notes = [
        f"{old!r} is taken to be {new!r}, which it has become in the model"
        for old, new in zip(listed.names, names, strict=True)
        if old != new
    ]
    if not table or table.find(names[0]) == BACKGROUND or is_background(names[0]):
        return Match(*table.matched(names, *looks), notes)
    if is_background(first := table.by_id[BACKGROUND].name):
        _refuse_if_ambiguous(survey)
        notes.append(f"The folder lists no background, so {names[0]!r}, its id 0, is a class")
    moved = ({place + 1: own for place, own in given.items()} for given in looks)
    table, ids = table.matched([first, *names], *moved)
    return Match(table, ids[1:], notes)


def followed(names: Sequence[str], table: ClassTable, former: Former) -> list[str]:
    """With today's name for each former one. A list that has a renamed class under both its names
    must mean two classes."""
    keys = set(map(name_key, names))

    def today(name: str) -> str:
        heir = former.get(name_key(name))
        if heir is None or table.find(name) is not None or table.find(heir.name) is None:
            return name
        return heir.name if heir.by_joining or name_key(heir.name) not in keys else name

    return list(map(today, names))


def _refuse_if_ambiguous(survey: Survey) -> None:
    """An id 0 that fills most of the masks may as well be a background that the list leaves out,
    or has another word for."""
    listed = survey.dataset.classes
    labelled = sum(survey.pixels(label) for label in range(min(len(listed.names), VOID)))
    if (share := survey.pixels(0) / max(labelled, 1)) > 1 / 2:
        raise ValueError(
            f"{listed.source} has {listed.names[0]!r} first, where background belongs, and id 0 "
            f"fills {share:.0%} of the masks. If that is the background, make 'background' the "
            f"first line; if it is {listed.names[0]!r}, add a line 'background' at the end"
        )
