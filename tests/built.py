"""Compiles what the tests run: once for all workers, and again only when its sources change."""

import hashlib
import shlex
import subprocess
from functools import cache
from pathlib import Path

from tests.support import ROOT

FOLDER = ROOT / "build/tests"


def output(*command):
    command = list(map(str, command))
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{shlex.join(command)}\n{result.stdout}{result.stderr}"
    return result.stdout


def built(name, *command, headers=()):
    """The file `name`, which a compiler's `command` makes when "-o" and a path are added to it.

    Its sources are the command, the compiler's version, the files that the command names as a
    `Path`, and all files below the folders in `headers`.
    """
    from filelock import FileLock  # the check on a GPU collects its tests without it

    named = [word for word in command[1:] if isinstance(word, Path)]
    included = sorted(path for folder in headers for path in folder.rglob("*") if path.is_file())
    digest = hashlib.sha256(repr([_version(str(command[0])), command, included]).encode())
    for path in named + included:
        digest.update(hashlib.sha256(path.read_bytes()).digest())

    target, stamp = FOLDER / name, FOLDER / f"{name}.sources"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(FOLDER / f"{name}.lock"):
        if not (target.exists() and stamp.exists() and stamp.read_text() == digest.hexdigest()):
            stamp.unlink(missing_ok=True)
            target.unlink(missing_ok=True)  # a test may still be running it
            output(*command, "-o", target)
            stamp.write_text(digest.hexdigest())
    return target


@cache
def _version(compiler):
    return output(compiler, "version" if compiler.endswith("zig") else "--version")
