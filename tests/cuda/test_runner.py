"""The runner can be believed: it has NVIDIA's layouts, and the kernels stay within their memory."""

import re

from tests.cuda import toolchain
from tests.cuda.toolchain import CUTE, RUNNER, SOURCES, run


def test_the_runners_layouts_are_nvidias(tmp_path):
    """CuTe's headers include the toolkit's, which nvcc knows where to find."""
    nvcc, source = toolchain.program("nvcc"), CUTE / "layouts.cpp"
    headers = f"-I{toolchain.cute_headers()}", f"-I{RUNNER}"
    run(nvcc, "-std=c++17", *headers, source, "-o", tmp_path / "check")
    lines = [line.split() for line in run(tmp_path / "check").splitlines()]
    assert {name: (int(agree), int(differ)) for name, agree, differ in lines} == {
        "m16n8k32.a": (16 * 32, 0),
        "m16n8k32.b": (8 * 32, 0),
        "m16n8k32.c": (16 * 8, 0),
        "m16n8k4.a": (16 * 4, 0),
        "m16n8k4.b": (8 * 4, 0),
        "m16n8k4.c": (16 * 8, 0),
        "m8n8k4.a.upper": (8 * 4, 0),
        "m8n8k4.a.lower": (8 * 4, 0),
        "m8n8k4.b": (8 * 4, 0),
        "m8n8k4.c.upper": (8 * 8, 0),
        "m8n8k4.c.lower": (8 * 8, 0),
        "m64n256k32.c": (64 * 256, 0),
        "swizzle": (16 * 64, 0),
        "ldmatrix": (4 * 8 * 128, 0),
    }


def test_all_inline_ptx_is_in_the_headers_that_the_runner_replaces():
    sources = [path for path in SOURCES.rglob("*.*") if re.search(r"\basm\b", path.read_text())]
    assert sorted(sources) == [SOURCES / "gpu/hopper.cuh", SOURCES / "gpu/ptx.cuh"]


def test_the_kernels_pass_under_address_sanitizer():
    result = toolchain.sanitized_kernel_tests()
    assert result.returncode == 0, result.stdout
    assert re.search(r"\d+ passed, \d+ deselected in", result.stdout), result.stdout
