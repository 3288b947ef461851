"""What importing the package needs, wherever Python is started."""

import os
import shutil

import pytest

from tests.support import ROOT, python

FIT = """
import torch, segacil_ext as sx
head = sx.AnalyticHead(4, 8)
print(sx.fit_step(head, torch.ones(3, 4), torch.arange(3)).rows, sx.__file__)
"""


def test_the_head_needs_only_torch_numpy_and_safetensors():
    others = "torchvision PIL typer rich matplotlib huggingface_hub platformdirs transformers"
    result = python("-c", f"import sys; sys.modules.update(dict.fromkeys({others.split()}))\n{FIT}")
    assert result.stdout.startswith("3 "), result.stderr


@pytest.fixture
def checkout(tmp_path):
    """A source tree with no binaries, as `pip install .` leaves it."""
    for name in ("segacil_ext", "csrc"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.so"))
    (tmp_path / "setup.py").touch()
    return tmp_path


def test_a_checkout_borrows_the_installed_binary_unless_it_is_stale(checkout):
    options = {"cwd": checkout, "env": {**os.environ, "PYTHONPATH": str(ROOT)}}
    result = python("-c", FIT, **options)
    assert result.stdout.startswith(f"3 {checkout}"), result.stderr
    (checkout / "csrc/cpu/new.h").touch()
    assert "other C++ sources: run `pip install .`" in python("-c", FIT, **options).stderr


def test_the_gpu_check_needs_none_of_the_commands_packages():
    others = "typer rich matplotlib platformdirs filelock huggingface_hub transformers timm"
    code = f"""
import sys, pytest
sys.modules.update(dict.fromkeys({[*others.split(), "torchvision"]}))
import benchmarks.gpu.table
sys.exit(pytest.main(["--collect-only", *sys.argv[1:]]))
"""
    files = (f"tests/cuda/test_{name}.py" for name in ("kernels", "head", "gpu"))
    result = python(
        "-c", code, *files, cwd=ROOT, env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_dinov2_needs_neither_transformers_nor_timm_and_others_name_their_extra(hub):
    code = """
import sys; sys.modules.update(transformers=None, timm=None)
import segacil_ext as sx
print(sx.load_encoder("dinov2_small").name)
sx.load_encoder("timm:resnet18")
"""
    result = python("-c", code)
    assert result.stdout == "dinov2_small\n"
    assert "pip install '.[timm]'" in result.stderr
