import os
import shlex
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from tests import folders
from tests.paint import driver
from tests.paint.scene import FILTERS, with_three_classes
from tests.support import python


@pytest.fixture(scope="module")
def browser():
    if not driver.CHROMIUM:
        if os.environ.get("CI"):
            pytest.fail("Chromium is not installed")
        pytest.skip("there is no chromium on the PATH")
    with driver.chromium() as browser:
        yield browser


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *arguments, **port: servers.enter_context(driver.Server(*arguments, **port))


@pytest.fixture
def visit(browser):
    """Opens a tab. No script on it may fail."""
    context, painters = browser.new_context(viewport=driver.LAPTOP), []

    def open_tab(server):
        painters.append(driver.Painter(context, server.address))
        return painters[-1]

    yield open_tab
    context.close()
    assert not [error for painter in painters for error in painter.errors]


@pytest.fixture
def painter(images, serve, visit):
    return with_three_classes(visit(serve(images, *FILTERS)))


def stripes(*names, seed=0):
    """96 x 64 pixels, in upright stripes of those looks."""
    colours = np.array([folders.LOOKS[name] for name in names]).repeat(96 // len(names), 0)
    noise = np.random.RandomState(seed).randint(-15, 15, (64, 96, 3))
    return (colours + noise).astype(np.uint8)


@pytest.fixture
def images(tmp_path):
    """a.png is grey, red and green from left to right. b.png is its mirror, and c.png is all
    of the colour halfway between that red and that green."""
    (folder := tmp_path / "my images").mkdir()
    looks = {"a": "background car tree", "b": "tree car background"}
    for seed, (stem, names) in enumerate(looks.items()):
        Image.fromarray(stripes(*names.split(), seed=seed)).save(folder / f"{stem}.png")
    Image.fromarray(stripes("car") // 2 + stripes("tree") // 2).save(folder / "c.png")
    return folder


def mask_of(folder, stem):
    return np.array(Image.open(folder / f"painted/masks/{stem}.png"))


def run_commands(text, folder):
    """Those that the page shows. Returns the model that they make."""
    for program, *arguments in map(shlex.split, text.splitlines()):
        if program == "cp":
            (folder / arguments[1]).write_bytes((folder / arguments[0]).read_bytes())
        else:
            result = python("-m", "segacil_ext", *arguments, cwd=folder)
            assert result.returncode == 0, result.stderr
    return folder / "painted.safetensors"
