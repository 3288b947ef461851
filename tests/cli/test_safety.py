"""No file is lost, and no odd path or number ends in a traceback."""

import os
import signal
import threading
from typing import get_type_hints

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from segacil_ext.cli import app
from segacil_ext.progress import Progress
from segacil_ext.workflows import model_file
from tests.support import python

# A limit on the size of files stands in for a full disk. Its signal, by default, is a kill.
LIMITED = """
import resource, signal, sys
from segacil_ext.cli import main
sys.dont_write_bytecode = True
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv.pop(1)))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
main()
"""


def litter(folder):
    return [path.name for path in folder.rglob(".*") if path.suffix not in (".lock", ".sha256")]


def test_a_full_disk_leaves_the_old_model(model, scooters):
    before = model.read_bytes()
    result = python("-c", LIMITED, "SIG_IGN", 9000, "learn", model, "--data", scooters)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"cannot write {model}: File too large" in result.stderr
    assert (model.read_bytes(), litter(model.parent)) == (before, [])


def test_a_kill_leaves_the_old_model_and_the_next_step_cleans_up(learn, model, scooters):
    before = model.read_bytes()
    result = python("-c", LIMITED, "SIG_DFL", 9000, "learn", model, "--data", scooters)
    assert result.returncode == -signal.SIGXFSZ, result.stderr
    assert not {"\r", "\x1b"} & set(result.stderr)  # no bars
    assert (model.read_bytes(), len(litter(model.parent))) == (before, 1)
    learn(model, scooters)
    assert not litter(model.parent)


def test_a_short_write_of_an_overlay_is_an_error(model, street, tmp_path):
    arguments = "predict", model, street / "images/0.png", "--out", tmp_path / "out"
    result = python("-c", LIMITED, "SIG_IGN", 2000, *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert "0.jpg: File too large" in result.stderr
    assert [path.name for path in (tmp_path / "out").rglob("*.*")] == ["0.png"]


@pytest.mark.parametrize("name", ["0.png", "overlays/0.jpg"])
def test_a_prediction_that_was_corrected_is_not_overwritten(
    segacil, refused, model, street, tmp_path, name
):
    arguments = "predict", model, street / "images", "--out", tmp_path / "out"
    segacil(*arguments)
    picture, texts = Image.open(path := tmp_path / "out" / name), PngImagePlugin.PngInfo()
    for key, text in getattr(picture, "text", {}).items():  # as editors keep them
        texts.add_text(key, text)
    picture.paste(2, (0, 0, 30, 30))
    picture.save(path, pnginfo=texts, comment=picture.info["comment"])
    refused(f"{name} has been changed since it was predicted", *arguments)


@pytest.mark.parametrize("edited", [False, True])
def test_a_mask_of_the_first_release_is_replaced_only_by_itself(
    segacil, model, street, tmp_path, edited
):
    arguments = "predict", model, street / "images/0.png", "--out", tmp_path / "out"
    segacil(*arguments)
    picture, texts = Image.open(path := tmp_path / "out/0.png"), PngImagePlugin.PngInfo()
    texts.add_text("comment", "segacil predict")
    picture.paste(2, (0, 0, 30 * edited, 30))
    picture.save(path, pnginfo=texts)
    assert segacil(*arguments).returncode == edited
    assert np.array_equal(Image.open(path), picture)


@pytest.mark.parametrize(
    "command",
    [
        "learn {model} --data {scooters}",
        "set {model} --gamma 2",
        "rename {model} car van",
        "forget {model} {street}/images/0.png",
    ],
)
def test_a_read_only_model_stays(refused, model, street, scooters, command):
    model.chmod(0o444)
    refused("is read-only", *command.format(model=model, street=street, scooters=scooters).split())


def test_two_steps_do_not_share_one_step_file(segacil, model, scooters, tmp_path, monkeypatch):
    step, before = tmp_path / "step", model.read_bytes()
    holding, waiting = threading.Event(), threading.Event()

    def other_learn():
        with model_file.holding(step, Progress()):
            holding.set()
            waiting.wait(60)
            step.write_text("another model's")

    threading.Thread(target=other_learn).start()
    holding.wait()
    monkeypatch.setattr(
        "segacil_ext.cli.output.note", lambda text: "Waiting" in text and waiting.set()
    )
    assert "exists" in segacil("learn", model, "--data", scooters, "--step-out", step).stderr
    assert (step.read_text(), model.read_bytes()) == ("another model's", before)


def test_paths_that_are_not_utf_8_work(segacil, learn, street, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    data, model = street.rename(folder / "data"), folder / os.fsdecode(b"\xff.safetensors")
    learn(model, data, "--step-out", folder / "step")
    for command in (
        ["info", model],
        ["info", model, "--json"],
        ["evaluate", model, "--data", data],
        ["predict", model, data / "images", "--out", folder / "out"],
        ["export", model, "--out", folder / "small.safetensors"],
        ["subtract", model, folder / "step", "--out", model],
    ):
        result = segacil(*command)
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "command",
    [
        "learn @ --data {data}",
        "learn {new} --data @",
        "learn {new} --data {data} --step-out @",
        "learn {new} --data {data} --encoder @",
        "predict @ {data}/images --out {new}",
        "predict {model} @ --out {new}",
        "predict {model} {data}/images --out @",
        "evaluate {model} --data @",
        "forget {model} @",
        "check @",
        "info @",
        "set @ --gamma 2",
        "rename @ a b",
        "export {model} --out @",
        "merge {model} @ --out {new}",
        "subtract {model} @ --out {new}",
        "run --data @ --out {new} --encoder dinov2_small",
        "run --data {shapes} --task 3-2 --out @ --encoder dinov2_small",
        "demo --out @",
    ],
)
def test_a_loop_of_links_is_one_line(refused, model, street, shapes, tmp_path, command):
    (loop := tmp_path / "loop.safetensors").symlink_to(loop)
    words = command.format(model=model, data=street, shapes=shapes, new=tmp_path / "new")
    refused("loop.safetensors", *words.replace("@", str(loop)).split())


NUMERIC_FLAGS = [
    (command.name, "--" + name.replace("_", "-"))
    for command in app.registered_commands
    for name, kind in get_type_hints(command.callback).items()
    if kind in (int, float, int | None, float | None) and name != "seed"  # any seed will do
] + [("run", flag) for flag in ("--class-order", "--atrous-rates", "--task", "--device")]


@pytest.mark.parametrize(("command", "flag"), NUMERIC_FLAGS)
def test_a_huge_number_is_one_line(refused, model, street, shapes, tmp_path, command, flag):
    new = tmp_path / "new.safetensors"
    arguments = {
        "learn": [new, "--data", street],
        "predict": [model, street / "images", "--out", new],
        "evaluate": [model, "--data", street],
        "export": [model, "--out", new],
        "set": [model],
        "check": [street],
        "run": ["--data", shapes, "--out", new, "--task", "3-2", "--encoder", "dinov2_small"],
        "bench": [],
        "paint": [street, "--no-browser"],
    }[command]
    huge = {"--task": "{}-1", "--device": "cuda:{}"}.get(flag, "{}").format("9" * 400)
    refused("error: ", command, *arguments, flag, huge)
