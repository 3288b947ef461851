"""Reads what nvcc made of the kernels. As a script, prints their registers."""

import re
from functools import cache

from segacil_ext.ops import devices
from tests.cuda.toolchain import cuobjdump, require, run


def binary():
    require(devices.build_info()["cuda"], "a build with nvcc")
    return devices._module().__file__


@cache
def readable(symbol):
    """A name such as "Gram int8 128x256", for the instance of `runtime::run` that holds it."""
    name = run("c++filt", symbol).strip().replace("segacil::cuda::", "")
    if not (kernel := re.search(r"run<(.*)>\(", name)):
        return symbol
    precision = "float64" if "<double" in name else "int8"
    if not (product := re.match(r"Multiply<(\w+)<(.*?)>, \w+, (\w+)(<\(Side\)1)?", kernel[1])):
        return f"{kernel[1].partition('<')[0]} {precision}"
    loop, sizes, job, transposed = product.groups()
    tile = "Hopper" if loop == "HopperTile" else "x".join(sizes.split(", ")[1:3])
    return f"{job}{' transposed' * bool(transposed)} {precision} {tile}"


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
    print(f"{'registers':<32}" + "".join(f"{name:>8}" for name in columns))
    for kernel in sorted({kernel for _, kernel in table}):
        print(f"{kernel:<32}" + "".join(f"{table[name, kernel]['REG']:>8}" for name in columns))
