"""An encoder, a head and class names: the public faces, and the file that holds them."""

from segacil_ext.segmenter.building import load_encoder
from segacil_ext.segmenter.draft import Draft
from segacil_ext.segmenter.model import Segmenter

__all__ = ["Draft", "Segmenter", "load_encoder"]
