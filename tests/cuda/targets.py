"""Where the CUDA kernels can run: on the host runner, or on a GPU."""

import itertools
from contextlib import contextmanager
from importlib.util import module_from_spec, spec_from_file_location

import torch

from segacil_ext.ops.cuda import Kernels


class RunnerKernels(Kernels):
    """The shipped wrappers over CPU tensors. Each launch has another order of threads."""

    def __init__(self, module):
        super().__init__(module, torch.device("cpu"), multiprocessors=2, hopper=False)
        self.seeds = itertools.count()

    @contextmanager
    def _stream(self):
        yield next(self.seeds)


def load_runner(path):
    spec = spec_from_file_location("runner._cuda", path)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
