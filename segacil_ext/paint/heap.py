"""Gives freed memory back to the system, once the server has grown large.

glibc keeps what a thread frees for that thread. That spares each stroke its page faults, but over
many or large images it comes to more than half a gigabyte.
"""

import ctypes
import platform
import threading
import time

import psutil

_ROOMY = 1_400_000_000  # bytes
_INTERVAL = 1  # seconds


def resident() -> int:
    return psutil.Process().memory_info().rss


def trim_above(limit: int) -> None:
    if resident() > limit:
        ctypes.CDLL(None).malloc_trim(0)


def keep_trimmed() -> None:
    """For the rest of the process's life."""

    def watch() -> None:
        while True:
            time.sleep(_INTERVAL)
            trim_above(_ROOMY)

    if platform.libc_ver()[0] == "glibc":
        threading.Thread(target=watch, daemon=True).start()
