"""What the page may send. page/types.d.ts has the same shapes."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from segacil_ext.settings import MAX_BANDS, MAX_PIXELS

Coordinate = Annotated[float, Field(ge=-MAX_PIXELS, le=MAX_PIXELS)]
Point = tuple[Coordinate, Coordinate]  # across and down, in the image's pixels
Box = tuple[Coordinate, Coordinate, Coordinate, Coordinate]  # left, top, right and bottom
Key = Annotated[str, Field(min_length=1, max_length=64)]
Name = Annotated[str, Field(max_length=100)]
Plane = Annotated[int, Field(ge=0, lt=MAX_BANDS)]

MOST_POINTS, _WIDEST_BRUSH, _MOST_CLICKS = 2000, 2000, 64
Ring = Annotated[list[Point], Field(min_length=3, max_length=MOST_POINTS)]


class _Message(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _Edit(_Message):
    """It may arrive long after it was made, so it names all that it was made on."""

    key: Key  # so that one sent twice counts once. It becomes the key of a step, or of a class
    tab: Key


class Marking(_Edit):
    image: int
    checksum: int | None  # of the mask that the page showed, if there was one
    label: Key | None  # a class's key, or None to erase


class Stroke(Marking):
    kind: Literal["stroke"]
    size: Annotated[int, Field(ge=1, le=_WIDEST_BRUSH)]
    points: Annotated[list[Point], Field(min_length=1, max_length=MOST_POINTS)]


class Polygon(Marking):
    kind: Literal["polygon"]
    points: Ring


class Outline(Marking):
    """What lies within an odd number of its rings."""

    kind: Literal["outline"]
    rings: Annotated[list[Ring], Field(min_length=1)]


class Accept(Marking):
    """The predicted region around a point, as far as the page showed it."""

    kind: Literal["accept"]
    label: Key
    point: Point
    box: Box
    parts: list[tuple[int, int, int, int, int]]  # of the prediction, with their stamps


class AddClass(_Edit):
    kind: Literal["add"]
    name: Name


class ChangeClass(_Edit):
    kind: Literal["change"]
    label: Key
    name: Name | None = None
    colour: Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")] | None = None


class JoinClass(_Edit):
    kind: Literal["join"]
    label: Key
    target: Key | None  # None deletes it


class Travel(_Edit):
    kind: Literal["undo", "redo"]
    step: Key


Edit = Stroke | Polygon | Outline | Accept | AddClass | ChangeClass | JoinClass | Travel
EDIT: TypeAdapter[Edit] = TypeAdapter(Annotated[Edit, Field(discriminator="kind")])


class Look(_Message):
    """What is in view."""

    image: int
    box: Box
    objects: bool = False  # are to be counted


class Hints(_Message):
    """Of one object in a view. With none, the view is only made ready."""

    image: int
    box: Box
    planes: tuple[Plane, Plane, Plane] = 0, 1, 2  # that are shown
    clicks: Annotated[list[tuple[Coordinate, Coordinate, bool]], Field(max_length=_MOST_CLICKS)]
    frame: Box | None = None


class Export(_Message):
    masks: bool
    objects: bool = False
    polygons: bool = False
    pixel_size: Annotated[float, Field(gt=0, le=1e100)] | None = None
