"""Each of these faults fails the kernel tests. It is slow, so only `make cuda-mutants` runs it."""

import re
import shutil

import pytest

from tests.cuda import toolchain

# The file, the text to replace, and its replacement.
FAULTS = {
    "no barrier in the main loop": ("tile.cuh", "ptx::sync_block();", ""),
    "no wait": ("tile.cuh", "ptx::wait_copies<kStages - 2>();", ""),
    "a wait for one group too few": ("tile.cuh", "<kStages - 2>", "<kStages - 1>"),
    "a stage refilled while it is read": ("tile.cuh", "shared + vacant", "shared + current"),
    "a swizzle that only the readers follow": (
        "tile.cuh",
        "swizzled(row, chunk)",
        "row * kSliceBytes + chunk * kChunkBytes",
    ),
    "no swizzle": ("layout.cuh", "(row >> 1 & 3)", "0"),
    "no diagonal": ("symmetric.cuh", "tile.column(0)) + 1", "tile.column(0))"),
    "a pair at an odd address": ("symmetric.cuh", "width % 2 == 0 && ", ""),
    "tiles lost after the first band": ("order.cuh", "band * kAcross);", "0);"),
    "ties rounded away from zero": ("prepare.cu", "t(rint(x", "t(round(x"),
    "digits in the wrong places": ("score.cu", "16 * quad_lane()", "8 * quad_lane()"),
    "no barrier among a class's digits": ("score.cu", "ptx::sync_block();", ""),
    "a right operand in its plain order": ("layout.cuh", "side == Side::kLeft ||", "true ||"),
    "no wait for a bulk copy": ("hopper_tile.cuh", "ring.filled(ring.place).wait(ring.lap);", ""),
    "a stage given back too soon": ("hopper_tile.cuh", "wait_products<1>", "wait_products<2>"),
    "a stage refilled without a wait": (
        "hopper_tile.cuh",
        "ring.emptied(ring.place).wait(ring.lap ^ 1);",
        "",
    ),
}


def mutated(folder, name, old, new):
    sources = shutil.copytree(toolchain.SOURCES, folder / "cuda")
    text = (sources / name).read_text()
    assert text.count(old) == 1
    (sources / name).write_text(text.replace(old, new))
    return sources


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_the_kernel_tests(tmp_path, fault):
    sources = mutated(tmp_path, *FAULTS[fault])
    result = toolchain.kernel_tests_on(toolchain.build_runner("mutant", sources))
    assert result.returncode == pytest.ExitCode.TESTS_FAILED, result.stdout
    test = re.search(r"FAILED \S+::(\S+)", result.stdout)[1]
    print(f"\n{fault}: {test}: {re.search('^E +(.{1,70})', result.stdout, re.MULTILINE)[1]}")


def test_the_sanitizer_sees_a_read_past_the_end_that_changes_no_result(tmp_path):
    sources = mutated(tmp_path, "tile.cuh", "operand.rows - 1", "operand.rows")
    result = toolchain.sanitized_kernel_tests("mutant", sources)
    assert "AddressSanitizer: heap-buffer-overflow" in result.stdout
