"""An encoder, a head and class names: from images to masks."""

from segacil_ext.segmenter.draft import Draft
from segacil_ext.segmenter.model import Segmenter
from segacil_ext.segmenter.storage import load_encoder

__all__ = ["Draft", "Segmenter", "load_encoder"]
