"""What `check` adds to a folder's survey: a sheet of examples."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from segacil_ext.errors import about
from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.labels.dataset import Sample
from segacil_ext.labels.palette import extend_colours, palette
from segacil_ext.labels.survey import Survey
from segacil_ext.outputs.folder import output_file
from segacil_ext.outputs.fonts import legible
from segacil_ext.outputs.overlays import draw_overlay
from segacil_ext.outputs.writer import save_picture
from segacil_ext.raster.intake import Intake
from segacil_ext.settings import ImageSettings

_IMAGES, _COLUMNS = 8, 4  # of each split
_SIDE, _GAP, _CAPTION = 400, 12, 14  # pixels


def check_place(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".jpg"):
        raise about(ValueError(f"{path.name!r} must end in .png or .jpg"), "sheet")
    with output_file(path, "sheet"):
        pass


def write_sheet(surveys: Sequence[Survey], path: Path) -> None:
    """A few images with their masks and names, where a wrong reading is easy to see."""
    seen = next(survey for survey in surveys if survey.readings).levels()
    intake = Intake().extended(seen, ImageSettings(), all_bands=True)
    tiles = [
        _tile(survey, sample.through(intake)) for survey in surveys for sample in _chosen(survey)
    ]
    width, height = _SIDE + _GAP, max(tile.height for tile in tiles) + _GAP
    size = width * min(len(tiles), _COLUMNS) + _GAP, height * -(-len(tiles) // _COLUMNS) + _GAP
    sheet = Image.new("RGB", size, "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (_GAP + index % _COLUMNS * width, _GAP + index // _COLUMNS * height))
    with output_file(path, "sheet") as staged:
        save_picture(sheet, staged)


def _chosen(survey: Survey) -> list[Sample]:
    """Each shows as many classes as it can that the earlier ones did not."""
    left, shown, chosen = dict(survey.readings), set[int](), list[Sample]()
    while left and len(chosen) < _IMAGES:
        chosen.append(max(left, key=lambda sample: len(left[sample].pixels.keys() - shown)))
        shown |= left.pop(chosen[-1]).pixels.keys()
    return chosen


def _tile(survey: Survey, sample: Sample) -> Image.Image:
    image, labels = sample.read()
    classes = survey.dataset.classes
    table = palette(extend_colours([], len(classes.names), classes.given_colours))
    picture = ImageOps.contain(Image.fromarray(image[:3].movedim(0, -1).numpy()), (_SIDE, _SIDE))
    mask = Image.fromarray(labels.numpy()).resize(picture.size, Image.Resampling.NEAREST)
    mask.putpalette(table.tobytes())
    names = [*classes.names, *["(void)"] * (VOID + 1 - len(classes.names))]
    overlay = draw_overlay(picture, mask, names, list(map(tuple, table.tolist())))

    tile = ImageOps.expand(overlay, (0, 2 * _CAPTION, _SIDE - overlay.width, 0), "white")
    text, font = legible(f"{Path(sample.name).name} (untinted: {classes.names[BACKGROUND]})")
    ImageDraw.Draw(tile).text(
        (0, _CAPTION), text, "black", ImageFont.truetype(font, _CAPTION), "lm"
    )
    return tile
