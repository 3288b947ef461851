"""Reads what nvcc made of the kernels. As a script, prints their registers."""

import re

from segacil_ext.ops import devices
from tests.cuda.toolchain import cuobjdump, require

_TYPES = {"a": "int8", "d": "float64"}


def binary():
    require(devices.build_info()["cuda"], "a build with nvcc")
    return devices._module().__file__


def readable(symbol):
    """Gram<int8> for the instance of `runtime::run` that holds it."""
    found = re.search(r"runINS0_\d+((?:[A-Z][a-z]{2,})+)(?:I(a|d|Li(\d+)E)E)?", symbol)
    if not found:
        return symbol
    return f"{found[1]}<{found[3] or _TYPES[found[2]]}>" if found[2] else found[1]


def resources(path):
    """{(architecture, kernel): {"REG": ..., "STACK": ..., ...}}"""
    table = {}
    for part in cuobjdump("--dump-resource-usage", path).split("arch = ")[1:]:
        for symbol, line in re.findall(r"Function (\S+):\s+(.*)", part):
            counts = {name: int(value) for name, value in re.findall(r"(\w+):(\d+)", line)}
            table[part.split()[0], readable(symbol)] = counts
    return table


def instructions(path, architecture):
    """{kernel: its instructions, without their predicates}"""
    listing = cuobjdump("--dump-sass", "--gpu-architecture", architecture, path)
    return {
        readable(part.split()[0]): re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?([^;]*);", part)
        for part in listing.split("Function : ")[1:]
    }


if __name__ == "__main__":
    table = resources(binary())
    columns = list(dict.fromkeys(architecture for architecture, _ in table))
    print(f"{'registers':<22}" + "".join(f"{name:>8}" for name in columns))
    for kernel in sorted({kernel for _, kernel in table}):
        print(f"{kernel:<22}" + "".join(f"{table[name, kernel]['REG']:>8}" for name in columns))
