"""The shipped binary uses the tensor cores and asynchronous copies, and spills nothing."""

import os
import re

import pytest

import segacil_ext as sx
from tests.cuda import machine_code, toolchain

# LDGSTS is cp.async, and LDSM is ldmatrix.
INT8, FLOAT64 = {"LDGSTS", "LDSM", "IMMA"}, {"LDGSTS", "DMMA"}
ON_HOPPER = [f"{job} int8 Hopper" for job in ("Expand", "Expand transposed", "Gram", "Score")]
KERNELS = {
    "Prepare int8": set(),
    "Prepare float64": set(),
    "Transpose int8": set(),
    "Transpose float64": set(),
    "Digits int8": set(),
    "Expand int8 128x128": INT8,
    "Expand transposed int8 128x128": INT8,
    "Gram int8 128x256": INT8,
    "Product int8 128x32": INT8,
    "Score int8 128x96": INT8,
    "Expand float64 64x64": FLOAT64,
    "Gram float64 128x128": FLOAT64,
    "Product float64 64x16": FLOAT64,
    "Product float64 64x64": FLOAT64,
    "Downdate float64 64x64": FLOAT64,
    **{name: set() for name in ON_HOPPER},  # which are empty elsewhere
}


@pytest.fixture
def architectures():
    machine_code.binary()
    return [name for name in sx.build_info()["cuda"]["architectures"] if name.startswith("sm_")]


def test_the_build_has_every_architecture_and_ptx(architectures):
    if os.environ.get("SEGACIL_CUDA_ARCHS"):
        pytest.skip("SEGACIL_CUDA_ARCHS has narrowed the build")
    known = toolchain.run(toolchain.program("nvcc"), "--list-gpu-code").split()
    newer = [name for name in ("sm_100", "sm_120") if name in known]
    assert architectures == ["sm_80", "sm_86", "sm_89", "sm_90a", *newer]
    ptx = toolchain.cuobjdump("--dump-ptx", machine_code.binary())
    assert set(map(machine_code.readable, re.findall(r"\.entry (\w+)", ptx))) == set(KERNELS)


def test_no_arithmetic_is_approximate_fused_or_flushed():
    """The runner has the host's arithmetic, so it would not notice a fast-math flag of nvcc's."""
    ptx = toolchain.cuobjdump("--dump-ptx", machine_code.binary())
    used = set(re.findall(r"\b[a-z][\w.]*\.f(?:32|64)\b", ptx))
    assert used >= {"div.rn.f64", "sqrt.rn.f64", "cvt.rni.f64.f64", "mul.rn.f32", "add.rn.f32"}
    loose = {"approx", "full", "ftz", "fma", "mad", "rcp"}
    assert [name for name in used if loose & set(name.split("."))] == []


def test_no_kernel_spills(architectures):
    table = machine_code.resources(machine_code.binary())
    assert set(table) == {(name, kernel) for name in architectures for kernel in KERNELS}
    assert [key for key, used in table.items() if used["STACK"] or used["LOCAL"]] == []


def test_every_kernel_uses_tensor_cores_and_asynchronous_copies(architectures):
    path = machine_code.binary()
    listings = toolchain.in_parallel(lambda a: machine_code.instructions(path, a), architectures)
    for architecture, listing in zip(architectures, listings, strict=True):
        for kernel, wanted in KERNELS.items():
            opcodes = {re.match(r"\w+", instruction)[0] for instruction in listing[kernel]}
            assert opcodes >= wanted, (architecture, kernel)
            assert not opcodes & {"LDL", "STL"}, (architecture, kernel)


def test_hoppers_products_overlap(architectures):
    """Where the compiler cannot follow the sums, it waits for each product, and only warns."""
    if "sm_90a" not in architectures:
        pytest.skip("SEGACIL_CUDA_ARCHS has left sm_90a out")
    listing = machine_code.instructions(machine_code.binary(), "sm_90a")
    for kernel in ON_HOPPER:
        assert any(line.startswith("UBLKCP") for line in listing[kernel])
        steps = [line for line in listing[kernel] if line.startswith(("IGMMA", "WARPGROUP.DEPBAR"))]
        shown = ["product" if line.startswith("IGMMA") else line.split()[-1] for line in steps]
        assert shown == ["product", "product", "0x1", "0x0"], kernel


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_inline_ptx_compiles_to_the_same_code_as_nvidias(tmp_path, architecture):
    nvcc, output = toolchain.program("nvcc"), tmp_path / "pairs.cubin"
    headers = f"-I{toolchain.cute_headers()}", f"-I{toolchain.SOURCES / 'gpu'}"
    source = toolchain.CUTE / "operands.cu"
    toolchain.run(
        nvcc, "-std=c++17", f"-arch={architecture}", "-cubin", *headers, source, "-o", output
    )
    listing = machine_code.instructions(output, architecture)
    for name, opcode in (("int8", "IMMA"), ("float64", "DMMA"), ("load", "LDSM")):
        assert any(instruction.startswith(opcode) for instruction in listing[f"own_{name}"])
        assert listing[f"own_{name}"] == listing[f"cute_{name}"]
