import pytest

from segacil_ext.ops import cpu
from segacil_ext.ops.instruction_sets import FLAGS
from tests.ops.emulation import builds
from tests.ops.emulation.module import Emulated

# The portable kernels are run on Arm as well, where `char` is unsigned and the vectors are NEON's.
KERNELS = [*FLAGS["x86_64"], *FLAGS["aarch64"], "portable", "portable on Arm"]
KERNELS += ["avx512vnni on Windows", "avx2 on Windows"]


@pytest.fixture(scope="module", params=KERNELS)
def runner(request):
    """The name of some kernels and, unless this processor has them, their emulation."""
    name = request.param.split()[0]
    if request.param in cpu.INSTRUCTION_SETS:
        yield name, None
        return
    if request.param.endswith("Windows"):
        if name not in cpu.INSTRUCTION_SETS:
            pytest.skip(f"Wine runs only this processor's instructions, which lack {name}")
        command = builds.on_windows()
    else:
        command = builds.through_simde(name) if name in FLAGS["x86_64"] else builds.on_arm("max")
    emulated = Emulated(command, name)
    yield name, emulated
    emulated.close()


@pytest.fixture
def kernels(runner, monkeypatch):
    """Has the operators run on each set of kernels in turn."""
    name, emulated = runner
    monkeypatch.setenv("SEGACIL_CPU", name)
    if emulated:
        monkeypatch.setattr(cpu, "module", emulated)
        monkeypatch.setattr(cpu, "INSTRUCTION_SETS", (name,))
    return name
