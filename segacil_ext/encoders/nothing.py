"""The encoder "none", for a pixel model that uses its filters alone."""

from torch import Tensor

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.encoders.spec import EncoderSpec
from segacil_ext.settings import NO_ENCODER

_STRIDE = 16  # any would do; between four such cells lie eight full strips of pixels

SPEC = EncoderSpec("none", NO_ENCODER, preprocessing=Preprocessing(multiple=_STRIDE))


class NoEncoder(Encoder):
    """Its cells have no features."""

    def features(self, images: Tensor) -> Tensor:
        return images[:, :0, ::_STRIDE, ::_STRIDE]
