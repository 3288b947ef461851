"""Finds the tools that the CUDA tests need, and builds the kernels for the host runner."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import pytest

from tests.built import built
from tests.support import ROOT

SOURCES = ROOT / "csrc/cuda"
RUNNER = Path(__file__).parent / "runner"
CUTE = Path(__file__).parent / "cute"
COMPILER = shlex.split(os.environ.get("CXX", "c++"))

# The runner's fibers jump between stacks, which a shadow stack would not allow.
FLAGS = ["-std=c++17", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-fcf-protection=none"]
FLAGS += ["-fvisibility=hidden"]
SANITIZERS = [
    "-fsanitize=address,alignment,bounds,signed-integer-overflow",
    "-fno-sanitize-recover",
]


def require(found, what):
    """Skips without `what`, unless SEGACIL_CUDA=1 has asked for the whole of the evidence."""
    if not found:
        (pytest.fail if os.environ.get("SEGACIL_CUDA") == "1" else pytest.skip)(f"needs {what}")
    return found


def run(*command, **options):
    command = list(map(str, command))
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, f"{shlex.join(command)}\n{result.stdout}{result.stderr}"
    return result.stdout


def installed(package, ending):
    """The file of a package in requirements.txt whose path has this ending, if there is one."""
    try:
        files = metadata.files(package)
    except metadata.PackageNotFoundError:
        return None
    return next((Path(file.locate()) for file in files if str(file).endswith(ending)), None)


def program(name):
    """From requirements.txt, or else from where the build looks for nvcc."""
    home = os.environ.get("CUDA_HOME")
    found = (
        (name != "nvcc" and installed(f"nvidia-cuda-{name}", f"bin/{name}"))
        or (home and shutil.which(name, path=Path(home, "bin")))
        or shutil.which(name)
    )
    return Path(require(found, name))


def cute_headers():
    header = require(installed("nvidia-cutlass", "include/cute/tensor.hpp"), "nvidia-cutlass")
    return header.parents[1]


def cuobjdump(*arguments):
    environment = {**os.environ, "NVDISASM_PATH": str(program("nvdisasm").parent)}
    return run(program("cuobjdump"), *arguments, env=environment)


def build_runner(name="plain", sources=SOURCES, flags=("-O2",)):
    """`_cuda` from the shipped kernels, with runner/ in the place of csrc/cuda/gpu."""
    import pybind11

    require(sys.platform == "linux", "Linux, for the runner's fibers")
    # The binding is the slowest file, and every build of the runner can share it.
    python = [f"-I{pybind11.get_include()}", f"-I{sysconfig.get_path('include')}"]
    names = [f'-DSEGACIL_{name}=""' for name in ("SOURCES", "TOOLKIT", "ARCHITECTURES")]
    command = *COMPILER, *FLAGS, *python, *names, "-c", SOURCES / "module.cpp"
    binding = built("cuda/module.o", *command, headers=[SOURCES])

    options = [*FLAGS, *flags, f"-I{sources}", f"-I{RUNNER}", "-shared", binding]
    files = RUNNER / "simt.cpp", "-x", "c++", *sorted(sources.glob("*.cu"))
    return built(f"cuda/{name}/_cuda.so", *COMPILER, *options, *files, headers=[sources, RUNNER])


def in_parallel(function, items):
    with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS") or os.cpu_count())) as pool:
        return list(pool.map(function, items))


def kernel_tests_on(module, *options, **environment):
    """Runs test_kernels.py in a new process, on another build of the runner."""
    command = [sys.executable, "-m", "pytest", "-xq", "-p", "no:cacheprovider", *options]
    environment |= {"SEGACIL_TEST_TARGET": "runner", "SEGACIL_TEST_RUNNER": str(module)}
    return subprocess.run(
        [*command, "tests/cuda/test_kernels.py"],
        cwd=ROOT,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def sanitized_kernel_tests(name="sanitized", sources=SOURCES):
    # Python is not linked with either, and the sanitizer must find C++ exceptions as it starts.
    files = "libasan.so", "libstdc++.so"
    libraries = [run(*COMPILER, f"-print-file-name={file}").strip() for file in files]
    require(all(Path(library).is_absolute() for library in libraries), "GCC's AddressSanitizer")
    module = build_runner(name, sources, ["-O1", *SANITIZERS])
    environment = {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}
    return kernel_tests_on(module, "--capture=sys", "-k", "not large", **environment)
