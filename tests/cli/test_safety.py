"""No file is lost, and no odd path or number ends in a traceback."""

import json
import os
import signal
import threading
from pathlib import Path
from typing import get_type_hints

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
    return [path.name for path in folder.rglob(".*") if path.suffix not in (".lock", ".json")]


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
    assert not list((tmp_path / "out").rglob("*.*"))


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
    refused(f"{name} has been changed since it was written", *arguments)


WRITERS_OF_FILES = [
    "export {model} --out @.onnx",
    "export {model} --out @.safetensors",
    "check {street} --sheet @.png",
    "check {street} --sheet @.jpg",
    "report {run} --plot @.png",
    "report {run} --plot @.svg",
    "report {run} --plot @.pdf",
]


@pytest.fixture
def words(model, street, shapes, tmp_path):
    """A command's arguments, in which @ is the stem of the user's file."""
    step = {"classes": ["a"], "miou": dict.fromkeys(["old", "new", "all"], 9), "iou": {}}
    config = dict.fromkeys(["task", "setting", "head", "encoder", "data", "class_order"], "a")
    results = {"config": config, "steps": [step | {"seconds": 1}]}
    (run := tmp_path / "run.json").write_text(json.dumps(results))
    places = {"model": model, "street": street, "shapes": shapes, "run": run, "tmp": tmp_path}
    return lambda command: command.format(**places).replace("@", str(tmp_path / "mine")).split()


@pytest.mark.parametrize("command", WRITERS_OF_FILES)
def test_a_command_replaces_only_its_own_unchanged_file(segacil, refused, words, command):
    arguments = words(command)
    (path := Path(arguments[-1])).write_text("the user's")
    refused("is no earlier output", *arguments)
    path.unlink()
    for _ in range(2):
        assert segacil(*arguments).returncode == 0
    path.write_bytes(path.read_bytes() + b" ")
    refused("has been changed", *arguments)
    if path.suffix != ".safetensors":  # which is damaged now, and so no export at all
        refused("is no earlier output", *arguments[:-1], path.rename(path.with_stem("copy")))
    assert not litter(path.parent)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("demo --no-learn --out @", "mine/shapes/class_names.txt"),
        ("demo --no-learn --out @", "mine/shapes/JPEGImages/val_0001.jpg"),
        ("run --data {shapes} --task 3-2 --encoder dinov2_small --out @", "mine/miou.png"),
        ("run --data {shapes} --task 3-2 --encoder dinov2_small --out @", "mine/examples.png"),
        ("predict {model} {street}/images --out @", "mine/overlays"),
        ("predict {model} {street}/images --confidence --out @", "mine/confidence/3.png"),
    ],
)
def test_a_users_file_in_a_commands_folder_stays(refused, words, tmp_path, command, name):
    (path := tmp_path / name).parent.mkdir(parents=True)
    path.write_text("the user's")
    refused(str(path), *words(command))


def test_a_sheet_does_not_take_the_place_of_a_mask(segacil, words, tmp_path):
    segacil(*words("predict {model} {street}/images --out @"))
    before = (tmp_path / "mine/0.png").read_bytes()
    assert "is a prediction" in segacil(*words("check {street} --sheet @/0.png")).stderr
    assert (tmp_path / "mine/0.png").read_bytes() == before


@pytest.mark.parametrize("kill", [False, True])
@pytest.mark.parametrize("saved", [False, True])
def test_a_step_file_is_there_only_if_its_step_is(
    segacil, model, scooters, tmp_path, monkeypatch, kill, saved
):
    step, save = tmp_path / "step", model_file.save_solved
    arguments = "learn", model, "--data", scooters, "--step-out", step

    def fail(*arguments):
        if saved:
            save(*arguments)
        raise OSError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(model_file, "save_solved", fail)
        if kill:  # nothing cleans up
            patch.setattr("segacil_ext.workflows.learn._settle_step", lambda *_: None)
        assert segacil(*arguments).returncode == 1
    assert step.exists() == (saved and not kill)
    assert segacil(*arguments).returncode == saved
    assert segacil("subtract", model, step, "--out", model).returncode == 0
    assert not litter(tmp_path)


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
