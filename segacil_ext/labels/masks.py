"""Reads a folder's mask files, and decides for all of them at once what their values mean."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segacil_ext.errors import about, settings_of
from segacil_ext.files.atomic import stamp_of
from segacil_ext.labels import mask_file
from segacil_ext.labels.classes import VOID, is_background
from segacil_ext.labels.dataset import Drawn, DrawnOnce, Sample, misfit
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.listing import Listing, require_fit, with_no_data_at_0, with_unlabelled
from segacil_ext.labels.mask_file import NO_DATA, MaskFile, MaskValues
from segacil_ext.labels.meanings import Reader, Table, decide_255
from segacil_ext.progress import ahead
from segacil_ext.raster.grid import Grid
from segacil_ext.raster.images import read_header
from segacil_ext.raster.plane import Plane
from segacil_ext.settings import MaskSettings

_DARKEST_COLOUR = 64


class _Slice(NamedTuple):
    image: Path
    index_in_stack: int | None
    mask: MaskFile
    voids_0: bool  # by the value that the mask declares as no data
    may_be_slices: bool  # as both headers say


def read_masks(
    pairs: Iterable[tuple[Path, Path]], classes: Listing, settings: MaskSettings, findings: Findings
) -> tuple[Listing, list[Sample]]:
    """From (image, mask) files. Those whose mask has a problem are left out."""
    slices = [one for pair in pairs for one in _slices(*pair, settings, findings)]
    if settings.threshold:
        if len(classes.names) != 2:
            message = f"a threshold marks one class, but {classes.source} names several"
            raise about(ValueError(message), "threshold")
        return classes, _samples(slices, partial(_from_threshold, settings.threshold))
    if settings.objects and len(classes.names) == 2:  # as class ids, if they can be those
        as_ids = Findings()
        found = _as_ids(slices, classes, settings, as_ids)
        if any("objects" in settings_of(problem) for problem in as_ids.problems):
            findings.notes.append(f"Each value of a mask is the number of one {classes.names[1]!r}")
            return classes, _samples(slices, _from_numbers)
        findings.add(as_ids)
        return found
    return _as_ids(slices, classes, settings, findings)


def _samples(slices: Sequence[_Slice], draw: Callable[[MaskFile, int, int], Drawn]) -> list[Sample]:
    return [
        Sample(image, mask.path, DrawnOnce(partial(draw, mask), mask.path), index=index)
        for image, index, mask, *_ in slices
    ]


def _as_ids(
    slices: Sequence[_Slice], classes: Listing, settings: MaskSettings, findings: Findings
) -> tuple[Listing, list[Sample]]:
    masks: list[tuple[_Slice, MaskValues]] = []
    for one, (found, problems) in zip(
        slices, ahead(partial(_values, classes), slices), strict=True
    ):
        findings.problems += problems
        masks += [(one, found)] if found else []
    values = [found for _, found in masks]
    classes = _fitted(classes, values, settings, all(one.voids_0 for one in slices), findings)
    reader = Reader(classes, values, settings.voc_colours)
    findings.warnings += reader.doubts
    tables, samples = [], []
    for one, mask in masks:
        with findings.collecting():
            tables.append((mask, table := reader.table(mask)))
            labels = partial(_looked_up, mask, table)
            samples.append(Sample(one.image, mask.path, labels, index=one.index_in_stack))
    findings.notes += sorted(reader.notes)
    if len(classes.names) == 2 and VOID not in classes.ids:
        with findings.collecting():
            decide_255(tables, classes, findings)
    return classes, samples


def _fitted(
    classes: Listing,
    masks: Sequence[MaskValues],
    settings: MaskSettings,
    voids_0: bool,
    findings: Findings,
) -> Listing:
    """The list, as the masks' values bear it out."""
    used = {code for values in masks for code in values.colours}
    if settings.unlabelled is not None:
        classes = with_unlabelled(classes, settings.unlabelled, used, findings)
    elif masks and voids_0:
        classes = with_no_data_at_0(classes, used, findings)
    elif (
        masks
        and all(one.kind in ("grey", "palette", "bit") for one in masks)
        and not classes.colours
    ):
        require_fit(classes, used)
    if (first := classes.ids.get(0, VOID)) != VOID and not is_background(classes.names[first]):
        findings.notes.append(f"By {classes.source}, id 0 is the class {classes.names[first]!r}")
    return classes


def _slices(
    image: Path, mask: Path, settings: MaskSettings, findings: Findings
) -> Iterator[_Slice]:
    """Of both, if they fit. It goes by their headers, so that a huge mask is never decoded."""
    with findings.collecting():
        wanted, own = read_header(image), read_header(mask)
        if wanted.slices != own.slices:
            raise ValueError(
                f"{image} has {len(wanted.slices)} slices, but {mask} has {len(own.slices)}. If "
                "the image's are channels, save it as an ImageJ or OME-TIFF that says so"
            )
        grids = (own.grid, wanted.grid) if own.grid.transform and wanted.grid.transform else None
        if grids and Grid.fits(*grids):
            grids = None
        elif grids:
            findings.notes.append(
                "Masks on another grid are aligned. What they do not cover is void"
            )
        elif sorted(own.grid.size) != sorted(wanted.grid.size):  # either may yet be turned
            raise misfit(mask, own.grid.size, image, wanted.grid.size)
        heeds = not (own.no_data == 0 and settings.outside == "background")
        facts = heeds and own.no_data == 0, wanted.may_be_slices and own.may_be_slices
        for index, under in zip(wanted.slices, own.slices_under(wanted), strict=True):
            yield _Slice(image, index, MaskFile(mask, under, grids, heeds), *facts)


def _values(classes: Listing, one: _Slice) -> tuple[MaskValues | None, list[str]]:
    """A thread hands its problems back, so that they are told in the files' order."""
    own = Findings()
    with own.collecting():
        found = mask_file.read_values(one.mask)
        levels = {level for colour in found.colours.values() for level in colour or ()} - {255}
        if one.may_be_slices and max(levels, default=0) < _DARKEST_COLOUR and not classes.colours:
            raise ValueError(
                f"{one.image} and its mask are tagged as colours, but look like slices, which "
                "tifffile tags so if there are three or four; save both with "
                "photometric='minisblack'"
            )
        return found, []
    return None, own.problems


def _looked_up(mask: MaskValues, table: Table, height: int, width: int) -> Drawn:
    if mask.stamp != stamp_of(mask.path):
        mask = mask_file.read_values(mask.file)
        if not mask.colours.keys() <= table.keys():
            raise ValueError(f"{mask.path} has changed since it was checked; start again")
    meanings = np.zeros(max(table, default=0) + 2, np.uint8)
    meanings[[*table, NO_DATA]] = [*table.values(), VOID]
    return Drawn(mask.codes.plane().map(meanings.__getitem__))


def _from_threshold(threshold: int, file: MaskFile, height: int, width: int) -> Drawn:
    levels = mask_file.read_levels(file, threshold)
    return (
        _of_numbers(levels)
        if threshold == 1 and levels.glance().max() not in (1, VOID)
        else Drawn(_of_numbers(levels).classes)
    )


def _from_numbers(file: MaskFile, height: int, width: int) -> Drawn:
    return _of_numbers(mask_file.read_numbers(file))


def _of_numbers(numbers: Plane) -> Drawn:
    return Drawn(numbers.map(lambda own: np.sign(own).astype(np.uint8)), numbers)  # NO_DATA is VOID
