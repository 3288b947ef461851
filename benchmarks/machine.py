"""What the benchmarks read off the machine."""

import os
import platform
import re
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path


def memory(name):
    """VmRSS or VmHWM of this process, in bytes."""
    return 1024 * int(re.search(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])


@cache
def integer_peak(threads):
    """Byte products a second on that many busy cores, or None if no instruction makes them."""
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    source = Path(__file__).with_name("integer_peak.cpp")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "peak")
        command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++17", "-O2", native]
        if subprocess.run([*command, source, "-o", program], capture_output=True).returncode:
            return None
        running = [subprocess.Popen([program], stdout=subprocess.PIPE) for _ in range(threads)]
        return sum(float(process.communicate()[0]) for process in running)
