"""Which class each value of a mask stands for: by its id, its colour or its channel."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from segacil_ext.errors import about
from segacil_ext.labels.classes import BACKGROUND, VOID, Colour, name_key
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.listing import Listing
from segacil_ext.labels.mask_file import BLACK, WHITE, MaskValues, smoothed
from segacil_ext.labels.palette import voc_colour

# From a file's codes to class ids.
Table = dict[int, int]

_VOC_VALUES = {voc_colour(value): value for value in range(256)}
_MANY_STRAYS = 3


class Reader:
    """Tries each way in which a mask may be meant, the most explicit first."""

    def __init__(self, classes: Listing, masks: Sequence[MaskValues], voc_colours: bool) -> None:
        self.notes: set[str] = set()
        self._classes = classes
        self._ids = {VOID: VOID, **classes.ids}
        self._voc = {c: self._ids[v] for c, v in _VOC_VALUES.items() if v in self._ids}
        self._voc[WHITE] = VOID
        # The tools that colour masks as VOC does all start their lists with background.
        starts = name_key(classes.lines[0].name) if classes.lines else ""
        self._is_voc = voc_colours or starts in ("background", "bg") or len(classes.names) == 2
        marks = classes.colours.keys() - {BLACK}
        self._grey_map = bool(marks) and all(map(_is_grey, marks))
        self._in_colour = any(not _is_grey(c) for m in masks for c in m.colours.values())
        self._indices: dict[Colour | None, tuple[int, Path]] = {}

        # QuPath draws index 0 white. An optimiser may number a white object 0 as well.
        zeros = [m for m in masks if m.kind == "palette" and 0 in m.colours]
        all_white = bool(zeros) and all(mask.colours[0] == WHITE for mask in zeros)
        self._white_is_background = all_white and fmean(mask.zeros for mask in zeros) > 0.5
        self.doubts: list[str] = []
        if self._white_is_background:
            self.notes.add("Index 0 is drawn white, and is read as id 0")
        elif all_white and len(classes.names) == 2 and not self._in_colour:
            self.doubts.append(
                "the masks draw index 0 white, which is taken for the object since there is less "
                "of it; if it is the background, set a threshold of 1"
            )

    def table(self, mask: MaskValues) -> Table:
        classes, colours = self._classes, mask.colours
        if not colours or mask.channels:
            return self._channel_table(mask) if colours else {}
        levels = {code: colour[0] for code, colour in colours.items() if colour}
        by_code = _look_up({code: code for code in colours}, self._ids)
        by_level = _look_up(levels, self._ids) if all(map(_is_grey, colours.values())) else None
        distinct = len(set(colours.values())) == len(colours)

        by_map = mask.kind != "grey" or self._grey_map or WHITE in classes.colours or not by_code
        if classes.colours and distinct and by_map:
            label_map = {BLACK: BACKGROUND, voc_colour(VOID): VOID, **classes.colours}
            white = {WHITE: VOID} if self._grey_map else {}
            if table := _look_up(colours, white | label_map):
                self.notes.add(f"Colours are read by {classes.source}")
                return table
            if self._grey_map and classes.colours.keys() & set(colours.values()) - {BLACK}:
                self._refuse_colours(mask)  # partly the label map's, so these are no ids
        if mask.kind in ("grey", "bit"):
            return by_code or self._refuse_values(mask)
        by_voc = None if classes.colours or not distinct else _look_up(colours, self._voc)
        if mask.kind == "palette":
            return self._palette_table(mask, by_code, by_level if distinct else None, by_voc)
        if by_voc and (self._in_colour or not by_level):
            self._require_voc(mask)
            self.notes.add("Colours are read by the Pascal VOC palette")
            return by_voc
        return by_level or self._refuse_colours(mask)

    def _channel_table(self, mask: MaskValues) -> Table:
        """The background needs no channel."""
        listed = [self._classes.ids[line.value] for line in self._classes.lines]
        others = [label for label in listed if label not in (BACKGROUND, VOID)]
        if (
            own := next((ids for ids in (listed, others) if len(ids) == mask.channels), None)
        ) is None:
            raise ValueError(
                f"{mask.path} has {mask.channels} bands, and {self._classes.source} has "
                f"{len(listed)} lines; export a band for each line, or one band of class ids"
            )
        self.notes.add(f"Each band of a mask is a class, in the order of {self._classes.source}")
        return dict(enumerate([BACKGROUND, *own]))

    def _palette_table(
        self, mask: MaskValues, by_index: Table | None, by_level: Table | None, by_voc: Table | None
    ) -> Table:
        """An optimiser renumbers a palette and keeps its colours, so known colours come first."""
        plain = set(mask.colours.values()) <= {BLACK, WHITE}
        if by_index and plain and (len(self._classes.names) > 2 or self._white_is_background):
            by_level = by_voc = None  # white may be background, a class or void: the index tells
        if by_colour := (by_voc or by_level) if self._in_colour else (by_level or by_voc):
            if by_colour != by_index and not plain:
                if by_colour is by_voc:
                    self._require_voc(mask)
                self.notes.add("Some palettes are renumbered, and are read by their colours")
            return by_colour
        for index, colour in mask.colours.items():
            other, path = self._indices.setdefault(colour, (index, mask.path))
            if by_index and other != index and path != mask.path and colour not in (BLACK, WHITE):
                raise ValueError(
                    f"{mask.path} numbers the colour {colour} {index}, and {path} numbers it "
                    f"{other}; name the colours in a labelmap.txt"
                )
        if by_index and self._classes.colours.keys() & set(mask.colours.values()) - {BLACK}:
            self._refuse_colours(mask)  # partly the label map's: the indices may mean nothing
        return by_index or self._refuse_values(mask)

    def _require_voc(self, mask: MaskValues) -> None:
        if not self._is_voc:
            message = (
                f"{mask.path} has colours that Pascal VOC has too, but other data sets give them "
                "to other ids; name each in a labelmap.txt, as name:red,green,blue::, or say that "
                f"they are VOC's for the lines of {self._classes.source}"
            )
            raise about(ValueError(message), "voc_colours")

    def _refuse_values(self, mask: MaskValues) -> Table:
        strays = [code for code in mask.colours if code not in self._ids]
        source, last = self._classes.source, max(self._classes.ids)
        if len(strays) > _MANY_STRAYS:
            fault = f"{mask.path} has {len(strays)} values with no name, up to {strays[-1]}"
            raise smoothed(fault, f"; or name each in {source}")
        message = (
            f"{mask.path} holds the id {', '.join(map(str, strays))}, which has no name in "
            f"{source} (ids 0 to {last}); add the name or, if the mask is anti-aliased, export it "
            "without"
        )
        causes = {}
        if len(self._classes.names) == 2:
            causes["objects"] = ". If it numbers each object, learn them as objects"
            causes["threshold"] = ", or join them by a threshold of 1"
        if strays == [last + 1]:
            causes["unlabelled"] = ". If 0 is unlabelled and the names start at 1, say so"
        raise about(ValueError(message + "".join(causes.values())), *causes)

    def _refuse_colours(self, mask: MaskValues) -> Table:
        known = self._classes.colours or self._voc
        strays = [colour for colour in mask.colours.values() if colour not in known]
        if len(strays) > _MANY_STRAYS:
            fault = f"{mask.path} has {len(strays)} colours with no name"
            raise smoothed(fault, "; or name each in a labelmap.txt")
        raise ValueError(
            f"{mask.path} holds the colour {(strays or [None])[0]}, which stands for no class of "
            f"{self._classes.source}; name it in a labelmap.txt, as name:red,green,blue::"
        )


def decide_255(
    masks: Sequence[tuple[MaskValues, Table]], classes: Listing, findings: Findings
) -> None:
    """With one class, it makes white the object, unless some mask has it beside the class's id."""
    white = [
        (mask, table, code)
        for mask, table in masks
        for code, label in table.items()
        if label == VOID and mask.colours.get(code) == WHITE and WHITE not in classes.colours
    ]
    if not white:
        return
    if any(1 in table.values() for _, table, _ in white):
        findings.notes.append("255 is void, as some masks hold it beside the class's id")
        return
    if own := next((m for m, table in masks if m.kind != "bit" and 1 in table.values()), None):
        if not (mixed := [mask for mask, table, _ in white if len(table) > 1]):
            findings.notes.append("255 is void, as the masks mark the object with its id")
            return
        raise ValueError(
            f"{mixed[0].path} holds 0 and 255, but {own.path} marks the object with its id, so "
            "255 could be the object or void; save all the masks in one way"
        )
    for _, table, code in white:
        table[code] = 1
    findings.notes.append(
        f"The masks hold only 0 and 255, so 255 is {classes.names[1]!r}, not void"
    )


def _is_grey(colour: Colour | None) -> bool:
    return colour is None or colour[0] == colour[1] == colour[2]


def _look_up(keys: Mapping[int, Any], meanings: Mapping[Any, int]) -> Table | None:
    """The table, if every key has a meaning."""
    if not all(key in meanings for key in keys.values()):
        return None
    return {code: meanings[key] for code, key in keys.items()}
