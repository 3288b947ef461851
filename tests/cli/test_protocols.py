import json
import shutil
import subprocess
import sys

import pytest

from tests.support import python

SMALL = "--task 3-2 --encoder deeplabv3_resnet18 --backbone-weights none --crop-size 32 --width 64"


def test_help_does_not_load_torch():
    code = "import sys; sys.modules['torch'] = None; from segacil_ext.cli import main; main()"
    result = python("-c", code, "run", "--help")
    assert result.returncode == 0, result.stderr
    assert "--backbone-weights" in result.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--setting mixed", "setting must be one of"),
        ("--atrous-rates 1,b", "--atrous-rates takes integers"),
        ("--fold 3", "--fold takes K/N"),
        ("--propagate", "propagation needs"),
        ("--encoder vgg", "the encoder must be"),
        ("--width 9999999", "GiB of memory"),
        ("--device cuda:99", "no device"),
        ("--width 8", "(see --download)"),
    ],
)
def test_a_users_error_is_one_line(segacil, tmp_path, flags, message):
    result = segacil("run", "--data", tmp_path, "--out", tmp_path / "out", *flags.split())
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_killed_run_resumes_and_prints_names_as_text(segacil, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    names = ["background", "a", "b", "_c", "[/bold]", r"$\é{$ :dog:"]
    (data / "class_names.txt").write_text("\n".join(names), encoding="utf-8")
    arguments = ["run", "--data", data, "--out", tmp_path / "out", *SMALL.split(), "--epochs", "3"]
    command = [sys.executable, "-m", "segacil_ext", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Epoch 1/3") for line in process.stderr)
        process.kill()
    result = segacil(*arguments)
    assert result.returncode == 0, result.stderr
    assert "Epoch 1/3" not in result.stderr
    assert ", ".join(names[4:]) in result.stdout
    assert (
        list(json.loads((tmp_path / "out/results.json").read_text())["steps"][-1]["iou"]) == names
    )


def test_the_demo_learns_and_equals_joint_learning(segacil, tmp_path):
    result = segacil("demo", "--out", tmp_path)
    assert "The steps equal joint learning" in result.stdout, result.stderr
    last = json.loads((tmp_path / "steps/results.json").read_text())["steps"][-1]
    assert min(last["miou"].values()) > 50


def test_a_run_keeps_its_features_and_spares_a_changed_figure(
    segacil, hub, shapes, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    flags = "--task", "3-2", "--encoder", "dinov2_small", "--width", 64, "--out", tmp_path / "out"
    assert segacil("run", "--data", shapes, *flags).returncode == 0
    assert {path.parent for path in tmp_path.rglob("*.features")} == {tmp_path / "out/cache"}
    (tmp_path / "out/miou.png").write_text("retouched")
    assert segacil("run", "--data", shapes, *flags).returncode == 0
    assert (tmp_path / "out/miou.png").read_text() == "retouched"
