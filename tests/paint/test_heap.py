import platform

import pytest

from segacil_ext.paint.heap import resident, trim_above

MB = 2**20


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is trimmed")
def test_freed_memory_goes_back_only_above_the_limit():
    pieces = [b"x" * (MB // 16 + n % 2) for n in range(16 * 200)]
    kept = pieces[::16]  # so that the heap cannot shrink from its end
    del pieces
    before = resident()
    trim_above(before + 100 * MB)
    assert resident() > before - 50 * MB
    trim_above(0)
    assert resident() < before - 100 * MB
    assert all(piece[-1:] == b"x" for piece in kept)
