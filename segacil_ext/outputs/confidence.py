"""A grey map of how sure each pixel is, in the mask's formats."""

from segacil_ext.outputs.masks import Masks
from segacil_ext.outputs.writer import Result
from segacil_ext.raster.windows import Window


class Confidence(Masks):
    folder, layer = "confidence/", "confidence"

    def write(self, window: Window, result: Result) -> None:
        assert result.confidence is not None
        self.keep(self.layer, window, result.confidence)
