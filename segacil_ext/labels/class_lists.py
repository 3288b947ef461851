"""The text files that name a folder's classes."""

import csv
import re
from dataclasses import replace
from pathlib import Path

from segacil_ext.labels.classes import IGNORE_NAME, Colour, is_background, name_key
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.listing import Line, Listing, from_lines
from segacil_ext.labels.text import lines_of, read_lines

_LISTS = ("classes.txt", "labelmap.txt", "class_names.txt", "labels.txt", "_classes.csv")

_COMMENT = re.compile(r"^(#(?!\d)|//|```).*|\s#\s.*")  # "C#" and "#8 screw" are names
_ID = "(#?(id|index|idx|value|code|pixelvalue|classid|labelid))"
_NAME = "(names?|class|classes|labels?|category|categories|(class|label|category)names?)"
_HEADER = re.compile(f"{_ID}?{_NAME}|{_NAME}{_ID}")
_TITLE = re.compile(
    r".*:|\D*\b(classes|labels|categories|legend|(class|label) (list|names))\b.*", re.I
)
_RULE = re.compile(r"[-=_*~]{3,}|[-:\t]{3,}|[][{}]")  # or a bracket around the list
_BULLET = re.compile(r"(?:[-*+\u2022\u2013]|[a-z]\))\s+(.+)")
_WORD_BEFORE_ID = re.compile(r"(?:class|label|id)\s*(\d+\s*[-:=].+)", re.I)
_COLOURS_HEADER = re.compile(r"\br[\s,;]+g[\s,;]+b\b", re.I)
_COLOURED = re.compile(
    r"(.*?[^\s,;:])[\s,;:(]+" + r"[\s,;]+".join([r"(\d{1,3}|[rgb])"] * 3) + r"[):]*", re.I
)

_TIE = r"\s*(?:[,;:=\t]|[-=]>|\u2192)\s*|\s+[-\u2013]\s+"
_ID_FIRST = re.compile(
    rf'[("[]?(?P<id>\d{{1,5}})["\]]?(?:{_TIE}|(?P<mark>[.)])\s*(?![\d\s])|\s+)(?P<name>.+)'
)
_ID_LAST = re.compile(
    rf'(?P<name>.*?[^\d\s]|.*?\d(?=\s*[:=]\s))(?:{_TIE}|\s+\()"?(?P<id>\d{{1,5}})["\)]?'
)
_ID_AFTER_SPACE = re.compile(r"(?P<name>.+?)\s+(?P<id>\d{1,5})")


def find_class_list(folder: Path, findings: Findings, *, of_shapes: bool = False) -> Listing | None:
    """A list `of_shapes` need not name the background, which lies between them."""
    paths = [folder / name for name in _LISTS if (folder / name).is_file()]
    if not paths:
        return None
    classes, *others = (_read(path, findings, of_shapes) for path in paths)
    for other in others:
        keys = [list(map(name_key, listed.names[1:])) for listed in (classes, other)]
        if keys[0] != keys[1] or classes.ids != other.ids:
            raise ValueError(f"{classes.source} and {other.source} disagree; correct one")
        classes = other if other.colours else classes
    return classes


def has_class_list(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _LISTS)


def parse_class_list(text: str) -> Listing:
    """What a classes.txt with this text would say."""
    return _from_text(lines_of(text), Path(_LISTS[0]), Findings(), of_shapes=False)


def _read(path: Path, findings: Findings, of_shapes: bool) -> Listing:
    if path.suffix == ".csv":
        return from_lines(_table(path), str(path))
    return _from_text(read_lines(path), path, findings, of_shapes)


def _from_text(read: list[str], path: Path, findings: Findings, of_shapes: bool) -> Listing:
    texts, is_label_map = _entries(read, path, findings), path.name == "labelmap.txt"
    texts, colours = (texts, {}) if is_label_map else _without_colours(texts, path)
    found = [] if is_label_map else _with_own_ids(texts, path)
    if is_label_map:
        lines = [_label_map_line(value, text, path) for value, text in enumerate(texts)]
    elif found:
        lines = _with_distinct_ids(
            [Line(int(one["id"]), _unquoted(one["name"]), colours.get(one[0])) for one in found],
            path,
        )
    else:
        lines = [
            Line(value, _unquoted(text), colours.get(text)) for value, text in enumerate(texts)
        ]
    if [line.name for line in lines[:2]] == [IGNORE_NAME, "_background_"]:  # labelme counts from -1
        lines = [line._replace(value=line.value - 1) for line in lines[1:]]
    has_background = any(name_key(line.name) in ("background", "bg") for line in lines)
    if of_shapes and not has_background:
        moved = (one._replace(value=one.value + (not found)) for one in lines)
        lines = [Line(-1 if found else 0, "background"), *moved]
    return replace(
        from_lines(lines, str(path)),
        gives_ids=bool(found),
        leaves_out_0=len(lines) > len(texts),
        is_enumerated=bool(found) and all(one.groupdict().get("mark") for one in found),
    )


def _entries(read: list[str], path: Path, findings: Findings) -> list[str]:
    """One for each class, without what people type around them."""
    texts = [text for text in map(_cleaned, read) if text]
    if len(texts) > 2 and _RULE.fullmatch(texts[1]) and not _RULE.fullmatch(texts[0]):
        findings.notes.append(f"{path}: {texts.pop(0)!r} is taken to be a title")
    texts = [text for text in texts if not _RULE.fullmatch(text)]
    may_be_title = texts[1:] and not (_with_id(texts[0]) or is_background(texts[0].split(":")[0]))
    if path.name != "labelmap.txt" and may_be_title:
        heads_ids = all(map(_with_id, texts[1:])) and texts[2:]
        if _TITLE.fullmatch(texts[0]) or (
            heads_ids
            and " " in texts[0]
            and "0" in [own["id"] for own in map(_with_id, texts[1:]) if own]
        ):
            findings.notes.append(f"{path}: {texts.pop(0)!r} is taken to be a title")
    if texts and _HEADER.fullmatch(name_key(texts[0])):
        findings.notes.append(f"{path}: {texts.pop(0)!r} is taken to be a header")
    if len(texts) == 1 and path.name != "labelmap.txt":  # all on one line
        parts = re.split(r"\s*[,;\t]\s*|\s+/\s+", texts[0].strip("[]{}"))
        texts = parts if "background" in name_key(parts[0]) and not parts[-1].isdecimal() else texts
    for form in (_BULLET, _WORD_BEFORE_ID):
        bare = [found[1] for text in texts if (found := form.fullmatch(text))]
        texts = bare if len(bare) == len(texts) else texts
    return texts


def _without_colours(texts: list[str], path: Path) -> tuple[list[str], dict[str, Colour]]:
    """If every line ends in red, green and blue. A header may name those."""
    found = [match.groups() for text in texts if (match := _COLOURED.fullmatch(text))]
    rows = [row for row in found if "".join(row[1:]).isdecimal()]
    colours = {text: (int(red), int(green), int(blue)) for text, red, green, blue in rows}
    fits = len(found) == len(texts) and len(rows) > 1 and max(map(max, colours.values())) <= 255
    if not fits and (rows[1:] or any(map(_COLOURS_HEADER.search, texts))):
        raise ValueError(f"{path}: end every line in red,green,blue from 0 to 255, or none")
    return ([row[0] for row in rows], colours) if fits else (texts, {})


def _table(path: Path) -> list[Line]:
    """Roboflow's, by the names of its two columns. Rows above those names do not count."""
    for delimiter in ",;\t|":
        rows = csv.reader(read_lines(path), delimiter=delimiter, skipinitialspace=True)
        for header in ([name_key(cell) for cell in row] for row in rows):
            if "pixelvalue" in header and "class" in header:
                entries = [dict(zip(header, row, strict=False)) for row in rows if any(row)]
                lines = sorted(_table_line(entry, path) for entry in entries)
                return _with_distinct_ids(lines, path)
    raise ValueError(f"{path} must have the columns Pixel Value and Class")


def _table_line(entry: dict[str, str], path: Path) -> Line:
    value, name = (entry.get(column, "").strip() for column in ("pixelvalue", "class"))
    if not (found := re.fullmatch(r"(\d{1,5})([.,]0*)?", value)) or not name:
        raise ValueError(f"{path}: a row needs a whole number and a name, not {value!r}, {name!r}")
    return Line(int(found[1]), name)


def _cleaned(text: str) -> str:
    """A spreadsheet ends a line with its empty cells, and may quote all of it."""
    text = re.sub(r"(\s{8})\s+", r"\1", text)  # a long gap would make every pattern slow
    if row := re.fullmatch(r"\s*\|\s*(.+?)\s*\|\s*", text):  # of a table in Markdown
        text = re.sub(r"\s*\|\s*", "\t", row[1])
    return _COMMENT.sub("", _unquoted(text.rstrip(",;\t "))).strip()


def _unquoted(text: str) -> str:
    if single := re.fullmatch(r"'([^']+)'", text):
        return single[1]
    whole = re.fullmatch(r'"([^"]|"")*"', text)
    return next(csv.reader([text]))[0].strip() if whole else text


def _with_id(text: str) -> re.Match[str] | None:
    return _ID_FIRST.fullmatch(text) or _ID_LAST.fullmatch(text)


def _with_own_ids(texts: list[str], path: Path) -> list[re.Match[str]]:
    """If every line has its id, before or after its name. The background's goes without saying."""
    for form in (_ID_FIRST, _ID_LAST, _ID_AFTER_SPACE):
        found = [match for text in texts if (match := form.fullmatch(text))]
        strays = [text for text in texts if not form.fullmatch(text)]
        ids = {int(match["id"]): match["name"] for match in found}
        # "10 mm" and "zone 1" are names, and so are the lines beside them.
        is_tied = all(
            re.search(r"[:=\t>\u2192]|^\d+[.)]\s|^\d+[,;]\D", match[0]) for match in found
        )
        if form is _ID_AFTER_SPACE:
            is_meant = is_background(ids.get(0, "")) and not strays
        else:
            is_whole = not strays and len({match["name"] for match in found}) == len(found)
            is_meant = bool(found) and (is_tied or 0 in ids or is_whole)
        if is_meant and strays == texts[:1] and is_background(texts[0]) and 0 not in ids:
            return [*filter(None, [_ID_FIRST.fullmatch(f"0 {texts[0]}")]), *found]
        if is_meant and strays:
            raise ValueError(f"{path}: {strays[0]!r} has no id, as other lines have; give it one")
        if is_meant:
            return found
    return []


def _with_distinct_ids(lines: list[Line], path: Path) -> list[Line]:
    """Ids that begin at 1 leave 0 to the background."""
    values = {line.value for line in lines}
    if len(values) < len(lines):
        raise ValueError(f"{path} gives one id to two lines; renumber them")
    if 0 not in values:
        named = any(name_key(line.name) == "background" for line in lines)
        lines.append(Line(0, IGNORE_NAME if named else "background"))
    return sorted(lines)


def _label_map_line(value: int, text: str, path: Path) -> Line:
    """`name:red,green,blue:parts:actions`, where all but the name may be empty."""
    if cells := re.fullmatch(r'"?(.+:\d+)"?[,;\t]"?(\d+)"?[,;\t]"?(\d+(?::.*?)?)"?', text):
        text = ",".join(cells.groups())  # a spreadsheet has cut the line at its commas
    if found := re.fullmatch(r"(.+?)\s*:\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?", text):
        red, green, blue = map(int, found.group(2, 3, 4))
        if max(red, green, blue) <= 255:
            return Line(value, found[1], (red, green, blue))
    elif found := re.fullmatch(r"([^:]+)(:|::.*)", text):
        return Line(value, found[1].strip())
    raise ValueError(f"{path}: cannot read {text!r}; write name:red,green,blue:: with 0 to 255")
