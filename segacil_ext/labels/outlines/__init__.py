"""Labels that are a file of shapes for each image: from a GIS, from QuPath, or from ImageJ."""

from segacil_ext.labels.outlines.drawing import read_outlines
from segacil_ext.labels.outlines.files import is_outlines, read_shapes

__all__ = ["is_outlines", "read_outlines", "read_shapes"]
