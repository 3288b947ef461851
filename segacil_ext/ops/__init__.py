"""The head's operators, which are also `torch.ops.segacil.*`. docs/ops.md describes them.

`reference` defines each in plain torch; a device's kernels replace it where they exist.
"""

from segacil_ext.ops.library import accumulate, expand, quantise, score, woodbury

__all__ = ["accumulate", "expand", "quantise", "score", "woodbury"]
