"""Which kernels a processor is given, and how they are called."""

import platform
import re
import struct
import sys
import threading
from pathlib import Path

import pytest
import torch

import segacil_ext as sx
from segacil_ext import ops
from segacil_ext.head.projection import sum_dtype
from segacil_ext.ops import cpu
from segacil_ext.ops.instruction_sets import FLAGS
from tests.built import output
from tests.ops.emulation.builds import SOURCES, for_macos, on_arm, on_windows, qemu
from tests.support import fitted, rows, threads

on_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs x86-64 Linux"
)

# Runs the built module without torch, which would take minutes to load under qemu.
ONE_LEVEL = """
import ctypes, importlib.util, sys
spec = importlib.util.spec_from_file_location("_cpu", sys.argv[1])
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
x, w, label = ctypes.c_float(1), ctypes.c_int8(64), ctypes.c_int64(0)
for name in module.instruction_sets():
    gram, cross, at = ctypes.c_int64(0), ctypes.c_int64(0), ctypes.addressof
    operands = module.Features(at(x), 2, 1, 1, 1, 1), module.Projection(at(w), 1)
    sums = at(gram), at(gram), at(cross)
    module.accumulate(module.Machine(name, 1), *operands, at(label), 1, *sums, False)
    assert (gram.value, cross.value) == (64 * 64, 64)
    print(name)
"""


def test_every_kernel_file_is_built_and_tested():
    listed = {name for names in FLAGS.values() for name in names} | {"portable"}
    assert {path.stem.removeprefix("isa_") for path in SOURCES.glob("isa_*.cpp")} == listed


@on_x86_linux
def test_no_kernels_are_offered_that_the_system_says_it_lacks():
    line = re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[1]
    present = {f"-m{flag.replace('_', '')}" for flag in line.split()}
    usable = [name for name, flags in FLAGS["x86_64"].items() if present.issuperset(flags)]
    assert set(cpu.INSTRUCTION_SETS) <= {*usable, "portable"}
    assert ("avx2" in usable) == ("avx2" in cpu.INSTRUCTION_SETS)


@on_x86_linux
@pytest.mark.parametrize(
    ("processor", "names"), [("Nehalem", ["portable"]), ("Haswell", ["avx2", "portable"])]
)
def test_the_built_module_runs_on_older_x86_processors(processor, names):
    python = [*qemu("x86_64", processor), sys.executable, "-S"]
    assert output(*python, "-c", ONE_LEVEL, cpu.module.__file__).split() == names


@pytest.mark.parametrize(
    ("processor", "names"), [("cortex-a53", ["portable"]), ("neoverse-n1", ["dotprod", "portable"])]
)
def test_arm_processors_get_the_kernels_that_they_have(processor, names):
    assert output(*on_arm(processor)).split() == names


@pytest.mark.parametrize("name", cpu.INSTRUCTION_SETS)
def test_the_environment_forces_each_set_of_kernels(name, monkeypatch):
    asked, machine = set(), cpu.module.Machine
    monkeypatch.setattr(cpu.module, "Machine", lambda *a: asked.add(a[0]) or machine(*a))
    monkeypatch.setenv("SEGACIL_CPU", name)
    fitted(rows(5))(rows(5)[0])
    assert asked == {name} == {sx.build_info()["cpu"]}
    assert cpu.machine().has_float64 == (name in FLAGS["x86_64"])  # so the module chose by name


def test_kernels_that_the_processor_lacks_are_refused(monkeypatch):
    monkeypatch.setenv("SEGACIL_CPU", "mmx")
    with pytest.raises(ValueError, match="runs only"):
        fitted(rows(5))


@pytest.mark.parametrize("count", [3, 64])
def test_threads_share_out_the_whole_triangle_once(precision, count):
    features, labels = torch.randint(-9, 10, (300, 5)).float(), torch.randint(3, (300,))
    matrix = torch.randint(-127, 128, (5, 1100), dtype=getattr(torch, precision))
    h = ops.expand(features, matrix).double()
    dtype = sum_dtype(matrix)
    gram, cross = torch.zeros(1100, 1100, dtype=dtype), torch.zeros(1100, 3, dtype=dtype)
    with threads(count):
        ops.accumulate(features, labels, matrix, gram, cross)
    assert torch.equal(gram.double(), (h.T @ h).tril())
    assert torch.equal(cross.double(), h.T @ torch.eye(3).double()[labels])


def test_other_python_threads_run_during_a_kernel():
    """Another thread can see G half written only if the kernel has let go of the GIL."""
    matrix = torch.full((4, 2048), 127, dtype=torch.int8)
    gram, cross = (
        torch.zeros(2048, 2048, dtype=torch.int64),
        torch.zeros(2048, 1, dtype=torch.int64),
    )
    arguments = torch.ones(2048, 4), torch.zeros(2048, dtype=torch.int64), matrix, gram, cross
    seen, done = threading.Event(), threading.Event()
    cells = memoryview(gram.numpy())

    def watch():
        while not done.is_set():
            if cells[2047, 0] > cells[2047, 2047]:  # the second is written later, and read later
                return seen.set()
        return None

    watcher = threading.Thread(target=watch)
    watcher.start()
    for _ in range(50):
        ops.accumulate(*arguments)
        if seen.is_set():
            break
    done.set()
    watcher.join()
    assert seen.is_set()


def test_windows_finds_the_same_instruction_sets():
    assert tuple(output(*on_windows()).split()) == cpu.INSTRUCTION_SETS


def test_the_kernels_compile_and_link_for_macos_on_arm():
    magic, processor = struct.unpack_from("<II", for_macos().read_bytes())
    assert (magic, processor) == (0xFEEDFACF, 0x0100000C)
