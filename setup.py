"""Builds the native modules through ninja. They do not link torch, so one build fits any torch."""

import os
import platform
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.resources import files
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

ROOT = Path(__file__).parent.resolve()
fingerprint = runpy.run_path(str(ROOT / "segacil_ext/ops/sources.py"))["fingerprint"]

# The staircase must round alike everywhere, so no contraction into fused multiply-adds. A square
# root that has to set errno would keep its loop out of the vectors.
MATH = ["-ffp-contract=off", "-fno-math-errno"]
FLAGS = ["-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", *MATH, "-Wall"]
INSTRUCTION_SETS = runpy.run_path(str(ROOT / "segacil_ext/ops/instruction_sets.py"))["FLAGS"]
ON_WINDOWS = sys.platform == "win32"
PYTHON_LIBRARY = Path(sys.base_prefix, "libs", "python{}{}.lib".format(*sys.version_info))
LINK = {
    "darwin": ["-bundle", "-undefined", "dynamic_lookup"],
    "win32": ["-shared", "-s", str(PYTHON_LIBRARY)],
}.get(sys.platform, ["-shared"])

# The machine code for each compute capability, and the PTX that it comes from. 9.0 has a larger
# float64 instruction, and its "a" form has the warpgroup products, which later GPUs lack.
ARCHITECTURES = {
    "80": ("80", "80"),
    "86": ("80", "86"),
    "89": ("80", "89"),
    "90": ("90a", "90a"),
    "100": ("90", "100"),
    "120": ("90", "120"),
}
NVCC_FLAGS = ["-std=c++17", "-O3", "-fmad=false", "-Xcompiler=-fPIC,-fvisibility=hidden"]

# An output, the files that it is made from, and the command that makes it.
Rule = tuple[str, list[str], list[str]]


def machine() -> str:
    name = platform.machine().lower()
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(name, name)


def compiler() -> list[str]:
    """Microsoft's lacks the vector types that the kernels are written in, so on Windows pip brings
    Zig's Clang. Its default target would be this very processor."""
    if ON_WINDOWS and "CXX" not in os.environ:
        return [str(files("ziglang") / "zig.exe"), "c++", "-target", f"{machine()}-windows-gnu"]
    command = shlex.split(os.environ.get("CXX", "c++"), posix=not ON_WINDOWS)
    if shutil.which(command[0]) is None:
        sys.exit(f"segacil_ext needs GCC or Clang, and '{command[0]}' was not found. Set CXX.")
    return command


def compiles(folder: Path, flags: list[str], program: str = "int main() {}") -> bool:
    (folder / "probe.cpp").write_text(program + "\n")
    command = [*compiler(), *flags, str(folder / "probe.cpp"), "-o", str(folder / "probe")]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def instruction_sets(folder: Path) -> dict[str, list[str]]:
    """Those of this architecture that the compiler knows, with their flags."""
    found = {}
    for name, flags in INSTRUCTION_SETS.get(machine(), {}).items():
        if compiles(folder, [*flags, "-c"]):
            found[name] = flags
        else:
            print(f"warning: the compiler is too old for the {name} kernels", file=sys.stderr)
    return found | {"portable": []}


def openmp_flags(folder: Path) -> list[str]:
    """On Linux the kernels share torch's threads. Elsewhere they have csrc/cpu/crew.h."""
    program = "#include <omp.h>\nint main() { return omp_get_thread_num(); }"
    shares = sys.platform == "linux" and compiles(folder, ["-fopenmp"], program)
    return ["-fopenmp" if shares else "-pthread"]


def binding_flags(sources: Path) -> list[str]:
    includes = [f"-I{pybind11.get_include()}", f"-I{sysconfig.get_path('include')}"]
    return [*FLAGS, *includes, f'-DSEGACIL_SOURCES="{fingerprint(sources)}"']


def cpu_rules(folder: Path, target: str) -> list[Rule]:
    sources = ROOT / "csrc/cpu"
    openmp = openmp_flags(folder)
    built = instruction_sets(folder)
    flags = [*binding_flags(sources), *openmp, *(f"-DSEGACIL_HAS_{name.upper()}" for name in built)]
    rules: list[Rule] = []
    for source in sorted(sources.glob("[!.]*.cpp")):
        name = source.stem.removeprefix("isa_")
        if name != source.stem and name not in built:
            continue
        output = f"{source.stem}.o"
        own = built.get(name, [])
        rules.append((output, [], [*compiler(), *flags, *own, "-c", str(source), "-o", output]))
    objects = [output for output, _, _ in rules]
    return [*rules, (target, objects, [*compiler(), *LINK, *openmp, *objects, "-o", target])]


def find_nvcc() -> str | None:
    if sys.platform != "linux":
        return None
    home = os.environ.get("CUDA_HOME")
    return (home and shutil.which("nvcc", path=Path(home, "bin"))) or shutil.which("nvcc")


def ask_nvcc(option: str) -> str:
    return subprocess.run([NVCC, option], capture_output=True, text=True, check=True).stdout


def architectures() -> list[tuple[str, str]]:
    """Pairs of PTX and code: all that nvcc knows, or those in SEGACIL_CUDA_ARCHS. The newest PTX
    is shipped too, for GPUs that are not listed."""
    known = ask_nvcc("--list-gpu-code").split()
    offered = [name for name in ARCHITECTURES if f"sm_{name}" in known]
    if not offered:
        raise CompileError(f"{NVCC} is too old to compile for sm_80")
    wanted = os.environ.get("SEGACIL_CUDA_ARCHS", "").replace(",", " ").split()
    if not set(wanted) <= set(offered):
        sys.exit(f"SEGACIL_CUDA_ARCHS takes some of {' '.join(offered)}, not {' '.join(wanted)}")
    pairs = [ARCHITECTURES[name] for name in offered if not wanted or name in wanted]
    newest = pairs[-1][0].removesuffix("a")
    return [(ptx, f"sm_{sm}") for ptx, sm in pairs] + [(newest, f"compute_{newest}")]


def cuda_rules(folder: Path, target: str) -> list[Rule]:
    sources, codes = ROOT / "csrc/cuda", architectures()
    nvcc = [NVCC, *NVCC_FLAGS, f"-I{sources}", f"-I{sources / 'gpu'}"]
    nvcc += [f"-gencode=arch=compute_{ptx},code={code}" for ptx, code in codes]
    rules: list[Rule] = [
        (f"{source.stem}.o", [], [*nvcc, "-c", str(source), "-o", f"{source.stem}.o"])
        for source in sorted(sources.glob("[!.]*.cu"))
    ]
    toolkit = re.findall(r"release (\d+\.\d+)", ask_nvcc("--version"))[0]
    binding = [
        *binding_flags(sources),
        f'-DSEGACIL_TOOLKIT="{toolkit}"',
        f'-DSEGACIL_ARCHITECTURES="{" ".join(code for _, code in codes)}"',
    ]
    command = [*compiler(), *binding, "-c", str(sources / "module.cpp"), "-o", "module.o"]
    rules.append(("module.o", [], command))
    objects = [output for output, _, _ in rules]
    # A private copy of the runtime: it need not match torch's, and neither sees the other's names.
    link = ["-shared", "-cudart=static", "--no-device-link", "-Xlinker=--exclude-libs=ALL"]
    link.append(f"-L{Path(str(NVCC)).parents[1] / 'lib'}")  # where pip's toolkit has it
    return [*rules, (target, objects, [NVCC, *link, *objects, "-o", target])]


def run_ninja(folder: Path, rules: list[Rule]) -> None:
    lines = ["rule run", "  command = $line", "  description = $out"]
    for output, inputs, command in rules:
        lines.append(f"build {output}: run {' '.join(inputs)}")
        line = subprocess.list2cmdline(command) if ON_WINDOWS else shlex.join(command)
        lines.append(f"  line = {line.replace('$', '$$')}")
    (folder / "build.ninja").write_text("\n".join(lines) + "\n", "utf-8")
    ninja = [found] if (found := shutil.which("ninja")) else [sys.executable, "-m", "ninja"]
    jobs = ["-j", os.environ["MAX_JOBS"]] if os.environ.get("MAX_JOBS") else []
    subprocess.run([*ninja, *jobs, "-C", str(folder)], check=True)


def extensions() -> list[Extension]:
    """`_cuda` is built if nvcc is found, unless SEGACIL_CUDA is 0. If it is 1, it must be built."""
    choice = os.environ.get("SEGACIL_CUDA", "")
    if choice not in ("", "0", "1"):
        sys.exit(f"SEGACIL_CUDA must be 0 or 1, not {choice!r}")
    if choice == "1" and not NVCC:
        sys.exit("SEGACIL_CUDA is 1, but nvcc was not found. Put it on PATH, or set CUDA_HOME.")
    cuda = Extension("segacil_ext._cuda", sources=[], optional=choice != "1")
    return [Extension("segacil_ext._cpu", sources=[]), *([cuda] if NVCC and choice != "0" else [])]


MODULE = "module.dll" if ON_WINDOWS else "module.so"
NVCC = find_nvcc()
RULES = {"segacil_ext._cpu": cpu_rules, "segacil_ext._cuda": cuda_rules}


class NinjaBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        destination = Path(self.get_ext_fullpath(ext.name))
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            try:
                run_ninja(Path(folder), RULES[ext.name](Path(folder), MODULE))
            except subprocess.CalledProcessError as error:  # a warning, for an optional module
                raise CompileError(str(error)) from error
            destination.unlink(missing_ok=True)  # a running process may have it mapped
            shutil.copy(Path(folder) / MODULE, destination)


# A new build folder each time: whatever an old build/ holds would otherwise enter the wheel.
with tempfile.TemporaryDirectory() as build_base:
    setup(
        ext_modules=extensions(),
        cmdclass={"build_ext": NinjaBuild},
        options={"build": {"build_base": build_base}},
    )
