"""The commands under torchrun."""

import json
import os
import socket

import pytest
import torch

from segacil_ext.experiment.run import Run
from segacil_ext.progress import Progress
from segacil_ext.settings import LearnSettings, Resources, run_settings
from segacil_ext.team import Team
from segacil_ext.workflows.learn import learn
from tests import folders
from tests.support import head_of, python, same, sums, threads


@pytest.fixture
def torchrun(loopback):
    def run(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m segacil_ext"
        command = ["-m", "torch.distributed.run", *launch.split(), *arguments, "--device", "cpu"]
        result = python(*command, env=os.environ | loopback, timeout=300)
        assert result.returncode == 0, result.stderr
        return result

    return run


def test_run_trains_together_and_ends_as_one_worker_would(torchrun, shapes, tmp_path):
    flags = "--task 3-2 --encoder deeplabv3_resnet18 --backbone-weights none --width 64"
    flags += " --crop-size 32 --epochs 1 --batch-size 5"
    result = torchrun("run", "--data", shapes, "--out", tmp_path / "two", *flags.split())
    assert (result.stderr.count("Epoch 1/1"), result.stdout.count("Results")) == (1, 1)

    settings = run_settings(task="3-2", encoder=str(tmp_path / "two"), width=64)
    with threads(1):  # the features' last bits depend on it
        job = Run(
            shapes, tmp_path / "one", settings, Resources("cpu", cache=False), Progress(), Team()
        )
        alone = job.execute()["steps"]
    together = json.loads((tmp_path / "two/results.json").read_text())["steps"]
    assert [step["iou"] for step in together] == [step["iou"] for step in alone]
    assert same(*(sums(head_of(tmp_path / name / "model.safetensors")) for name in ("one", "two")))


def test_learn_with_fewer_images_than_workers(torchrun, hub, tmp_path):
    data = folders.write(tmp_path / "data", ["car"], [0])
    result = torchrun("learn", tmp_path / "two", "--data", data, "--width", 64)
    assert result.stdout.count("Learned 1 image (") == 1
    with threads(1):
        settings = LearnSettings(head={"width": 64})
        learn(tmp_path / "one", data, settings, torch.device("cpu"), Progress(), Team())
    assert same(sums(head_of(tmp_path / "one")), sums(head_of(tmp_path / "two")))
