import sys
import warnings
from subprocess import CompletedProcess

import pytest

from segacil_ext.cli import main, output
from tests import folders


@pytest.fixture
def segacil(monkeypatch, capsys):
    """Runs the command in this process, which spares it the import of torch."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["segacil", *map(str, arguments)])
        monkeypatch.setattr(output, "_speaking", True)
        with warnings.catch_warnings(action="default"), pytest.raises(SystemExit) as stop:
            main()
        return CompletedProcess(arguments, stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def refused(segacil, tmp_path):
    """Expects a command to fail with this message, and to leave every file as it was."""

    def files():
        found = (
            path for path in tmp_path.rglob("*") if path.is_file() and ".lock" not in path.name
        )
        return {path: path.read_bytes() for path in found}

    def run(message, *arguments):
        before, result = files(), segacil(*arguments)
        assert (result.returncode, result.stdout) == (1, ""), result.stderr
        assert message in result.stderr.splitlines()[-1]
        assert files() == before

    return run


@pytest.fixture
def learn(segacil, hub):
    """Teaches a small model a folder, and expects that to succeed."""

    def run(model, data, *flags):
        result = segacil("learn", model, "--data", data, "--width", 128, *flags)
        assert result.returncode == 0, result.stderr
        return result

    return run


@pytest.fixture
def street(tmp_path):
    return folders.write(tmp_path / "street", ["car", "tree"], shown=["background", "car", "tree"])


@pytest.fixture
def scooters(tmp_path):
    """0 and 255 masks. Its images also show cars and trees, unmarked."""
    shown = ["background", "car", "tree", "scooter"]
    return folders.write(tmp_path / "scooters", ["scooter"], range(10, 22), shown, ids=[255])


@pytest.fixture
def model(learn, street, tmp_path):
    learn(tmp_path / "model.safetensors", street)
    return tmp_path / "model.safetensors"
