"""Builds driver.cpp with the shipped kernels: for Arm, for x86 through SIMDe, for Windows and for
macOS. None has OpenMP, so all have the threads of crew.h."""

import os
import platform
import shlex
import shutil
import subprocess
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.resources import files
from pathlib import Path

import pytest
from filelock import FileLock

from segacil_ext.ops.instruction_sets import FLAGS
from tests.built import FOLDER, built
from tests.support import ROOT

HERE = Path(__file__).parent
SOURCES = ROOT / "csrc/cpu"
PARTS = "buffer", "operands", "floats", "operators", "pixels", "transformer"
COMMON = [HERE / "driver.cpp", *(SOURCES / f"{name}.cpp" for name in PARTS)]
OPTIONS = ["-std=c++17", "-ffp-contract=off", "-fno-math-errno", "-pthread", f"-I{SOURCES}"]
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


def on_arm(processor):
    """The command that runs the Arm build on one of qemu's processors."""
    return [*qemu("aarch64", processor), _arm()]


@cache
def through_simde(name):
    """The command that runs one x86 set of kernels on any processor."""
    probe = [*HOST, "-E", "-include", "simde/x86/avx512/dpbusd.h", "-xc++", os.devnull]
    require(not subprocess.run(probe, capture_output=True).returncode, "libsimde-dev")
    flags = ["-O2", "-Wno-psabi", "-DSEGACIL_EMULATED", f"-I{HERE / 'simde'}"]
    flags += [f'-DNAME="{name}"', f"-DKERNELS={TABLES[name]}"]
    sources = SOURCES / f"isa_{name}.cpp", HERE / "simde/only.cpp"
    objects = _compile("host", HOST, {source: ["-O1"] for source in COMMON})
    objects += _compile(name, HOST, dict.fromkeys(sources, flags))
    return [built(f"{name}/driver", *HOST, "-pthread", *objects)]


@cache
def _arm():
    require(shutil.which(ARM), "g++-aarch64-linux-gnu")
    return _driver("arm", [ARM, "-static"], FLAGS["aarch64"])


@cache
def on_windows():
    """The command that runs the Windows build under Wine."""
    require(shutil.which("wine") and platform.machine() == "x86_64", "wine, on x86")
    program = _driver("windows", _zig("x86_64-windows-gnu"), FLAGS["x86_64"], "driver.exe")
    # Wine's folder links to the whole disk, which a linter would walk if it lay in the checkout.
    prefix = Path(tempfile.gettempdir(), f"segacil-wine-{zlib.crc32(bytes(FOLDER)):08x}")
    quiet = "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml=", f"WINEPREFIX={prefix}"
    with FileLock(FOLDER / "wine.lock"):  # the first start makes that folder
        subprocess.run(
            command := ["env", *quiet, "wine", program], stdout=subprocess.DEVNULL, check=True
        )
    return command


def for_macos():
    """Every processor of Apple's has the dot product."""
    return _driver("macos", _zig("aarch64-macos"), {"dotprod": []})


def _zig(target):
    return [files("ziglang") / "zig", "c++", "-target", target, "-g0"]


def _driver(folder, compiler, sets, name="driver"):
    sets = {**sets, "portable": []}
    sources = {SOURCES / f"isa_{own}.cpp": ["-O3", *flags] for own, flags in sets.items()}
    sources[SOURCES / "dispatch.cpp"] = ["-O2", *(f"-DSEGACIL_HAS_{own.upper()}" for own in sets)]
    objects = _compile(folder, compiler, sources | {source: ["-O2"] for source in COMMON})
    return built(f"{folder}/{name}", *compiler, "-O2", "-pthread", *objects)


def _compile(folder, compiler, sources):
    def one(source):
        command = *compiler, *OPTIONS, *sources[source], "-c", source
        return built(f"{folder}/{source.stem}.o", *command, headers=[SOURCES, HERE / "simde"])

    with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS") or os.cpu_count())) as pool:
        return list(pool.map(one, sources))
