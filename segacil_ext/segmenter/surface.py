"""An image's features, held so that it can be learned and scored again and again, part by part."""

import torch
from torch import Tensor

from segacil_ext.features import Featuriser, Tiled, WholeCells
from segacil_ext.features.base import Window
from segacil_ext.features.cells import on_grid
from segacil_ext.features.tiled import Block
from segacil_ext.ops.devices import moved
from segacil_ext.recent import Recent
from segacil_ext.segmenter.decoder import Decoder, Prediction, window_around
from segacil_ext.segmenter.upsampling import Piece

_PART_PIXELS = 560  # a side: a fraction of a second's work
_SKETCH_STEP = 3  # the pixels between four cells then fit one strip of the kernel


class Surface:
    """A row has a number: its pixel's, where rows are picked, and otherwise its cell's."""

    parts: list[Window]

    def labelled(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The rising numbers of the rows that a step takes from this mask, and their labels."""
        raise NotImplementedError

    def within(self, part: int, numbers: Tensor) -> Tensor:
        """Which of those rows lie in that part, as indices of `numbers`."""
        raise NotImplementedError

    def rows(self, part: int, numbers: Tensor) -> Tensor:
        raise NotImplementedError

    def predict(self, part: int, decoder: Decoder) -> Prediction:
        raise NotImplementedError

    def sketch(self, part: int, decoder: Decoder) -> Prediction | None:
        """A rough prediction, where the true one takes several times as long."""
        return None

    def prepare(self, part: int) -> None:
        pass

    def release(self) -> None:
        pass


def surface_of(
    image: Tensor, featuriser: Featuriser, blocks: Recent[Block], key: object, *, refine: bool
) -> Surface:
    """Its blocks go into `blocks`, under `key`."""
    if isinstance(featuriser, Tiled):
        return _InBlocks(image, featuriser, blocks, key, refine)
    assert isinstance(featuriser, WholeCells)
    return _Whole(image, featuriser)


class _InBlocks(Surface):
    def __init__(
        self, image: Tensor, featuriser: Tiled, blocks: Recent[Block], key: object, refine: bool
    ) -> None:
        self._featuriser, self._blocks, self._key = featuriser, blocks, key
        self._scene = scene = featuriser.scene(image)
        self.parts = scene.parts(_PART_PIXELS)
        self._windows = [window_around(scene, p, featuriser, refine=refine) for p in self.parts]

    def labelled(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        picks = self._featuriser.picks(mask)
        assert picks is not None
        return picks, mask.flatten()[picks].long()

    def within(self, part: int, numbers: Tensor) -> Tensor:
        return self._scene.within(self.parts[part], numbers)

    def rows(self, part: int, numbers: Tensor) -> Tensor:
        block, places = self._block(part), self._scene.places(numbers)
        down, across = (
            moved(place - span.start, block.device).split(block.band)
            for place, span in zip(places, self._windows[part], strict=True)
        )
        return torch.cat(list(map(block.rows, down, across)))

    def predict(self, part: int, decoder: Decoder) -> Prediction:
        own = self.parts[part], self._windows[part], self._block(part)
        return _decided(decoder.of_block(self._scene, *own), decoder)

    def sketch(self, part: int, decoder: Decoder) -> Prediction | None:
        if (block := self._block(part).thinned(_SKETCH_STEP)) is None:
            return None
        mask, confidence = _decided(Piece.whole(decoder.block_scores(block), *block.size), decoder)
        assert confidence is not None

        def nearest(pixels: slice, step: float, window: slice, count: int) -> Tensor:
            places = (torch.arange(pixels.start, pixels.stop) + 0.5) * step - 0.5 - window.start
            return torch.clamp((places / _SKETCH_STEP).round().long(), 0, count - 1)

        sides = self.parts[part], self._scene.steps, self._windows[part], block.size
        down, across = map(nearest, *sides)
        return Prediction(mask[down][:, across], confidence[down][:, across])

    def release(self) -> None:
        for part in range(len(self.parts)):
            self._blocks.discard((self._key, part))

    def prepare(self, part: int) -> None:
        self._block(part)

    def _block(self, part: int) -> Block:
        return self._blocks.get((self._key, part), lambda: self._scene.block(self._windows[part]))


class _Whole(Surface):
    def __init__(self, image: Tensor, featuriser: WholeCells) -> None:
        self._cells, self._size = featuriser.cells([image]), (image.shape[1], image.shape[2])
        self.parts = [(slice(0, image.shape[1]), slice(0, image.shape[2]))]

    def labelled(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        labels = on_grid(mask, self._cells.grids[0]).flatten()
        return torch.arange(len(labels)), labels

    def within(self, part: int, numbers: Tensor) -> Tensor:
        return torch.arange(len(numbers))

    def rows(self, part: int, numbers: Tensor) -> Tensor:
        return self._cells.values[moved(numbers, self._cells.values.device)]

    def predict(self, part: int, decoder: Decoder) -> Prediction:
        return _decided(decoder.of_cells(self._cells, [self._size])[0], decoder)


def _decided(piece: Piece, decoder: Decoder) -> Prediction:
    return Prediction(piece.best_classes().cpu(), piece.confidence(decoder.sharpness).cpu())
