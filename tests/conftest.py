import os
import shutil

import pytest
import torch
from hypothesis import HealthCheck, settings

from segacil_ext.experiment.shapes import draw_shapes
from tests.hub import publish_dinov2

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Each worker, and all that it starts, has two threads, so that the kernels still share out
    their work. They sleep between tasks: spinning beside another worker is many times slower."""
    os.environ.setdefault("OMP_NUM_THREADS", "2")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's, which always spin


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path_factory):
    torch.manual_seed(0)
    monkeypatch.delenv("SEGACIL_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "home-cache"))


@pytest.fixture(autouse=True)
def _without_gpus(request, monkeypatch):
    """The commands would take a GPU, where an encoder rounds otherwise. tests/cuda covers that."""
    if request.path.parent.name != "cuda" and torch.cuda.is_available():
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(params=["int8", "float64"])
def precision(request):
    return request.param


@pytest.fixture(params=["gram", "woodbury"])
def method(request):
    return request.param


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A small data set in the VOC layout, with five classes. Tests copy it before changing it."""
    root = tmp_path_factory.mktemp("data") / "VOCdevkit/VOC2012"
    draw_shapes(root, train=20, val=5, size=64)
    return root


@pytest.fixture(scope="session")
def _hub_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    publish_dinov2(folder, "small", seed=0)
    publish_dinov2(folder, "base", seed=1)
    return folder


@pytest.fixture
def hub(_hub_cache, tmp_path_factory, monkeypatch):
    """An offline Hugging Face cache with tiny, random DINOv2s, for subprocesses too."""
    folder = shutil.copytree(_hub_cache, tmp_path_factory.mktemp("own") / "hub")
    for name, value in {"HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": "1"}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
    return folder
