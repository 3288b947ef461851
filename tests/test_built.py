"""A test never runs a stale build, and never waits for a needless one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import built
from tests.ops.emulation.builds import HOST


def test_a_program_is_built_once_and_again_when_a_source_changes(tmp_path, monkeypatch):
    (folder := tmp_path / "include").mkdir()
    source, header, builds, run = tmp_path / "a.cpp", folder / "a.h", [], built.output
    monkeypatch.setattr(built, "FOLDER", tmp_path / "build")
    monkeypatch.setattr(built, "output", lambda *words: builds.append("-o" in words) or run(*words))

    def expanded(flag="-DB=b"):
        command = *HOST, "-E", "-P", f"-I{folder}", flag, source
        return built.built("a", *command, headers=[folder]).read_text().split()

    source.write_text('#include "a.h"\nA B c')
    header.write_text("#define A a")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(expanded, ["-DB=b"] * 3)) == [["a", "b", "c"]] * 3
    assert sum(builds) == 1
    header.write_text("#define A x")
    assert expanded() == ["x", "b", "c"]
    assert expanded("-DB=y") == ["x", "y", "c"]
    source.write_text("#error broken")
    for _ in range(2):
        with pytest.raises(AssertionError, match="broken"):
            expanded("-DB=y")
