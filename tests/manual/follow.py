"""Follows tutorials from top to bottom, each in an empty folder: follow.py PAGE...

It needs only the standard library, so that it can try any installation.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path


def follow(page: Path, folder: Path) -> str:
    """Returns all that the commands have printed."""
    printed, names = [], {}
    os.chdir(folder)
    for kind, code in re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if kind == "python":
            exec(compile(code, str(page), "exec"), names)
        else:
            printed.append(_paint(code) if code.startswith("segacil paint") else _shell(code))
    return "".join(printed)


def _environment() -> dict[str, str]:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "BROWSER": "true"}


def _shell(code: str) -> str:
    command = ["bash", "-euo", "pipefail", "-c", code]
    return subprocess.check_output(command, env=_environment(), text=True)


def _paint(code: str) -> str:
    """It runs until it is interrupted."""
    options = {"env": _environment(), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(shlex.split(code), **options) as server:
        try:
            address = server.stdout.readline().strip()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            served = [opener.open(address + path).read() for path in ("", "main.js", "images")]
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
    return served[-1].decode()


if __name__ == "__main__":
    for page in [Path(name).absolute() for name in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as folder:
            print(follow(page, Path(folder)))
