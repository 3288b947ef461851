"""Works a `Workspace` as the page does, with no server and no browser."""

import itertools
import json
import time
from contextlib import contextmanager

import segacil_ext as sx
from segacil_ext.cli import output
from segacil_ext.cli.paint import commands
from segacil_ext.paint import messages
from segacil_ext.paint.workspace import Wording, open_workspace
from segacil_ext.settings import PaintSettings
from tests.paint.conftest import run_commands
from tests.support import head_of, same, sums

KEYS = map(str, itertools.count())


@contextmanager
def opened(folder, **settings):
    settings = PaintSettings(**({} if "model" in settings else {"encoder": "none"}) | settings)
    wording = Wording(commands, output.explained)
    with open_workspace(folder, settings, "cpu", wording) as workspace:
        yield workspace


def made(workspace, kind, tab="first", **fields):
    """An edit of things as they are now. Its classes are given by their ids."""
    if "image" in fields:
        workspace.labels.get(item := workspace.catalogue.item(fields["image"]))
        fields["checksum"] = workspace.labels.checksums.get(item)
    state = workspace.describe()
    keys = {one["id"]: one["key"] for one in state["classes"]} | {255: None}
    fields |= {name: keys[fields[name]] for name in ("label", "target") if name in fields}
    if kind in ("undo", "redo"):
        fields["step"] = state[kind][-1]
    message = {"kind": kind, "key": f"edit {next(KEYS)}", "tab": tab, **fields}
    return messages.EDIT.validate_json(json.dumps(message))


def edit(workspace, kind, **fields):
    if kind not in ("undo", "redo") or workspace.describe()[kind]:
        workspace.edit(made(workspace, kind, **fields))


def stroke(workspace, label, x, image=0, size=7):
    edit(workspace, "stroke", image=image, label=label, size=size, points=[[x, 4], [x + 3, 40]])


def until(workspace, ended):
    deadline = time.monotonic() + 180
    while not ended(state := workspace.describe()):
        assert time.monotonic() < deadline, state
        time.sleep(0.02)
    return state


def settled(workspace, image=0, box=(0, 0, 100, 100), objects=False):
    workspace.look(messages.Look(image=image, box=box, objects=objects))
    busy = "loading", "following", "unread", "unlearned"
    return until(workspace, lambda state: not any(map(state.get, busy)))


def exported(workspace, problems=(), masks=False, **asked):
    workspace.export(messages.Export(masks=masks, **asked))
    state = until(workspace, lambda state: state["export"]["status"] != "running")["export"]
    assert (state["status"], state["problems"]) == ("done", list(problems)), state
    return sx.Segmenter.load(f"{state['folder']}/model.safetensors")


def assert_all_three_agree(workspace, tmp_path):
    """The preview, the export and the shown command. The preview numbers classes in its own way."""
    state, model = settled(workspace), exported(workspace, masks=True)
    assert state["problems"] == []
    assert same(sums(head_of(run_commands(state["command"], tmp_path))), sums(model.head))
    live = workspace.follower.lessons.draft.head
    assert live.gram.equal(model.head.gram)
    columns = (sorted(head.cross.T[head.counts > 0].tolist()) for head in (live, model.head))
    assert next(columns) == next(columns)
    return model
