"""The int8 transformer's operators: on the CPU kernels, or elsewhere in plain torch.

Both give the same bits. Activations are float32 (bundles, features, 32): see `bundled`.
"""

from segacil_ext.ops.transformer.library import attention, linear, normalise, pack
from segacil_ext.ops.transformer.operands import Layer, Norm, bundled, unbundled

__all__ = ["Layer", "Norm", "attention", "bundled", "linear", "normalise", "pack", "unbundled"]
