"""`Recipe`: how the windows of a raster become rows, and which of those are learned."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.own import first_bands
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.encoders.running import encode
from segacil_ext.errors import about
from segacil_ext.features.picks import Picks
from segacil_ext.features.view import RowScorer, Stages, View
from segacil_ext.labels.marks import Marks
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size
from segacil_ext.settings import OBJECTS

T = TypeVar("T")

_GROUP_PIXELS = 2**25  # that a GPU is given between two waits for it


class _Trial(NamedTuple):
    features: int
    stride: int
    bands: int


_trials: WeakKeyDictionary[nn.Module, _Trial] = WeakKeyDictionary()


class Calibration(NamedTuple):
    """What scoring/calibration.py is to make up for."""

    usual_score: float  # of a class on its own rows, where nothing has taught against it
    background_lead: float
    helps_few_images: bool
    is_sampled: bool = False  # in a way that favours small classes, so that guesses need not


class Graph(Protocol):
    """What a recipe may ask of a graph that takes an image of any size. `export` supplies one.

    Its values go by name. A function is traced on examples, which follow from the first.
    """

    image: str

    def seen(self, bounds: Preprocessing) -> str:
        """The image as `bounds` gives it, in floats."""

    def canvas(self, scale: float, example: Size) -> str:
        """The image at that scale, as `Raster.resized` gives it."""

    def call(self, function: Callable[..., Any], *inputs: str, **how: Any) -> list[str]:
        """`weights` is any module that the function calls. With `follows_sizes=False`, the sizes
        that it reads become constants."""

    def map(self, function: Callable[..., Any], *inputs: str, **how: Any) -> str:
        """`call` on each slice along the first dimension in turn. The results are stacked."""


@dataclass(frozen=True)
class Recipe:
    """An image's rows depend on that image, its marks and this, and not on other images."""

    encoder: nn.Module
    preprocessing: Preprocessing
    scale: float | None
    intake: Intake
    cache: Callable[[Sequence[Tensor]], list[Tensor]] | None  # stands in for the encoder
    zooms: tuple[float, ...] = (1.0,)  # the encoder's scales, as rising multiples of `scale`
    emphasis: str = "shapes"

    reads_all_bands: ClassVar[bool] = False  # or only the encoder's three

    @property
    def calibration(self) -> Calibration:
        return Calibration(1, 0, helps_few_images=True)

    @property
    def learns_objects(self) -> bool:
        return self.reads_all_bands and self.emphasis == OBJECTS

    @classmethod
    def size_of_row(cls, encoder_features: int, extra_bands: int = 0) -> int:
        if not encoder_features:
            raise about(ValueError("with no encoder, the features must be pixels"), "pixels")
        return encoder_features

    @classmethod
    def stages(cls, encoder: nn.Module | None, emphasis: str) -> tuple[str, ...]:
        """Those of scoring/stages.py that suit its scores, in their order."""
        return ("refinement",)

    def pick(self, marks: Marks, grid: Size) -> Picks:
        """The rows to learn. `grid` is the `numbering` of the image's view."""
        raise NotImplementedError

    def view(self, raster: Raster) -> View:
        raise NotImplementedError

    def trace(self, graph: Graph, head: RowScorer, stages: Stages) -> str:
        """Adds the way from the graph's image to scores on a grid over it, and names those."""
        raise NotImplementedError

    def views(self, rasters: Sequence[Raster]) -> Sequence[View]:
        """Of one of its `groups`."""
        return list(map(self.view, rasters))

    def groups(self, items: Iterable[T], raster_of: Callable[[T], Raster]) -> Iterator[list[T]]:
        """The items in their order, as many at a time as are best worked on together."""
        most, group, pixels = self.group_size(), [], 0.0
        for item in items:
            group.append(item)
            height, width = raster_of(item).size
            pixels += height * width * max(1, self.scale or 1) ** 2
            if len(group) == most or pixels >= _GROUP_PIXELS:
                yield group
                group, pixels = [], 0
        if group:
            yield group

    def group_size(self) -> int:
        return 1

    def row_size(self) -> int:
        return self.size_of_row(self.encoder_features(), len(self.intake.extras))

    def check_head(self, in_features: int) -> None:
        """Where the encoder alone makes the rows, a head is held to them on first use."""
        if isinstance(self.encoder, Encoder):
            self.row_size()

    def encoder_features(self) -> int:
        return (
            self.encoder.out_features
            if isinstance(self.encoder, Encoder)
            else self._tried().features
        )

    def stride(self) -> int:
        """The side of the encoder's cells, in pixels."""
        return (
            self.preprocessing.multiple if self.preprocessing.multiple > 1 else self._tried().stride
        )

    def encoder_bands(self) -> int:
        """It sees that many of a raster's first bands."""
        is_usual = isinstance(self.encoder, Encoder) or first_bands(self.encoder) == 3
        return 3 if is_usual else self._tried().bands

    def encode(self, images: Sequence[Tensor]) -> list[Tensor]:
        images = [image[: self.encoder_bands()] for image in images]
        return self.cache(images) if self.cache else encode(self.encoder, images)

    def prepare(self, cells: Tensor) -> Tensor:
        """A tile's (h, w, d) cells, before they are blended with the other tiles'."""
        return cells

    def _tried(self) -> _Trial:
        """Of a module that does not say, from a black image."""

        def trial(bands: int) -> _Trial:
            side = self.preprocessing.side or 224
            (features,) = encode(self.encoder, [torch.zeros(bands, side, side, dtype=torch.uint8)])
            return _Trial(features.shape[1], max(1, round(side / features.shape[3])), bands)

        if self.encoder not in _trials:
            try:
                _trials[self.encoder] = trial(3)
            except RuntimeError:
                _trials[self.encoder] = trial(first_bands(self.encoder))
        return _trials[self.encoder]
