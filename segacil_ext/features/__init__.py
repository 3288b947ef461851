"""From images and masks to rows and labels."""

from segacil_ext.features.cells import Cells, Featuriser

__all__ = ["Cells", "Featuriser"]
