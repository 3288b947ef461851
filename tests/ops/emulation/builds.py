"""Builds driver.cpp with the shipped kernels: for Arm under qemu, or for x86 through SIMDe."""

import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import pytest

from segacil_ext.ops.instruction_sets import FLAGS
from tests.support import ROOT

HERE = Path(__file__).parent
SOURCES = ROOT / "csrc/cpu"
PARTS = "buffer", "operands", "operators", "pixels", "transformer"
COMMON = [HERE / "driver.cpp", *(SOURCES / f"{name}.cpp" for name in PARTS)]
OPTIONS = ["-std=c++17", "-ffp-contract=off", "-fno-math-errno", f"-I{SOURCES}"]
HOST = shlex.split(os.environ.get("CXX", "c++"))
ARM = "aarch64-linux-gnu-g++"
TABLES = {"avx512vnni": "kAvx512Vnni", "avxvnni": "kAvxVnni", "avx512": "kAvx512", "avx2": "kAvx2"}


def require(found, package):
    """Skips without a package, unless SEGACIL_EMULATE=1 has asked for every kernel."""
    if not found:
        give_up = pytest.fail if os.environ.get("SEGACIL_EMULATE") == "1" else pytest.skip
        give_up(f"needs Debian's {package}, which `make test` installs when run as root")


def qemu(architecture, processor):
    require(shutil.which(f"qemu-{architecture}"), "qemu-user")
    return [f"qemu-{architecture}", "-cpu", processor]


def output(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{shlex.join(map(str, command))}\n{result.stderr}"
    return result.stdout


class Builds:
    """Each program is built when it is first wanted."""

    def __init__(self, folder):
        self._folder = folder

    def on_arm(self, processor):
        """The command that runs the Arm build on one of qemu's processors."""
        return [*qemu("aarch64", processor), self._arm]

    def through_simde(self, name):
        """The command that runs one x86 set of kernels on any processor."""
        if not (self._folder / name).exists():
            self._build_simde(name)
        return [self._folder / name]

    def _build_simde(self, name):
        probe = [*HOST, "-E", "-include", "simde/x86/avx512/dpbusd.h", "-xc++", os.devnull]
        require(not subprocess.run(probe, capture_output=True).returncode, "libsimde-dev")
        flags = ["-O2", "-Wno-psabi", "-DSEGACIL_EMULATED", f"-I{HERE / 'simde'}"]
        flags += [f'-DNAME="{name}"', f"-DKERNELS={TABLES[name]}"]
        sources = SOURCES / f"isa_{name}.cpp", HERE / "simde/only.cpp"
        objects = self._compile(name, HOST, dict.fromkeys(sources, flags))
        output(*HOST, *self._host_objects, *objects, "-o", self._folder / name)

    @cached_property
    def _host_objects(self):
        return self._compile("host", HOST, {source: ["-O1"] for source in COMMON})

    @cached_property
    def _arm(self):
        require(shutil.which(ARM), "g++-aarch64-linux-gnu")
        sets = {**FLAGS["aarch64"], "portable": []}
        sources = {SOURCES / f"isa_{name}.cpp": ["-O3", *own] for name, own in sets.items()}
        sources[SOURCES / "dispatch.cpp"] = [f"-DSEGACIL_HAS_{name.upper()}" for name in sets]
        objects = self._compile("arm", [ARM], sources | {source: ["-O2"] for source in COMMON})
        output(ARM, "-static", *objects, "-o", self._folder / "arm")
        return self._folder / "arm"

    def _compile(self, prefix, compiler, sources):
        def one(source):
            target = self._folder / f"{prefix}_{source.stem}.o"
            output(*compiler, *OPTIONS, *sources[source], "-c", source, "-o", target)
            return target

        with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS") or os.cpu_count())) as pool:
            return list(pool.map(one, sources))
