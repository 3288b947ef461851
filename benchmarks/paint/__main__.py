"""Times the page of `segacil paint` in Chromium, beside the forest that other tools refit."""

import os
import signal
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from PIL import Image
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from benchmarks.paint.scenes import CLASSES, MANY_IMAGES, draw, filled, peak_memory, tissue
from segacil_ext.bench.machine import describe
from tests.paint.driver import LAPTOP, Painter, Server, chromium

PAINTED, TIMED, MANY_STROKES = 10_000, 7, 100
PAUSE = 1.5  # seconds in which a person looks, and the server turns to other images

# From the button's release to the frames that draw the first new prediction, and the full one.
STOPWATCH = """() => {
  const marks = document.body.dataset;
  let released, before;
  addEventListener("pointerup", () => {
    [released, before, window.took] = [performance.now(), marks.shown, []];
  }, true);
  new MutationObserver(() => {
    if (!window.took) return;
    const seconds = (performance.now() - released) / 1000;
    if (marks.shown && marks.shown !== before) window.took[0] ??= seconds;
    if (marks.settled) window.took[1] ??= seconds;
  }).observe(document.body, { attributes: true });
}"""


def timed(label, painter, server, forest, truth, random):
    """Each stroke is undone, so that all start from the same mask. The two take turns, so that
    a busy host slows both alike. The server is stopped during the forest's turn."""
    times = []
    for _ in range(TIMED):
        server.process.send_signal(signal.SIGSTOP)
        started = time.perf_counter()
        forest()
        peers = time.perf_counter() - started
        server.process.send_signal(signal.SIGCONT)
        time.sleep(PAUSE)
        draw(painter, truth, random)
        first, full = painter.settle().page.evaluate("window.took")
        times.append((first, full, peers, full / peers))
        painter.press("Control+z")
        painter.settle()
    measures = "first picture", "full picture", "the forest", "full picture / forest"
    for measure, own in zip(measures, zip(*times, strict=True), strict=True):
        show(f"{label}, {measure}", own)


def clicking(browser, folder):
    """From a click of the object tool to the frame that draws its outline."""
    context, random = browser.new_context(viewport=LAPTOP), np.random.RandomState(0)
    with Server(folder) as server:
        painter, readying, clicks = Painter(context, server.address).settle(), [], []
        painter.page.evaluate(STOPWATCH)
        painter.press("w")
        for _ in range(TIMED):
            painter.settle().press("Escape", "+")
            started = time.perf_counter()
            painter.settle()
            readying.append(time.perf_counter() - started)
            painter.drag(random.randint(236, 276, 2).tolist())
            clicks.append(painter.settle().page.evaluate("window.took")[1])
    show("the object tool: from a new view until it is ready", readying)
    show("the object tool: from a click to its outline", clicks)
    context.close()


def forest_of(image, mask):
    """A function that refits and predicts. Its filters are cached, as in ilastik."""
    planes = image[..., None] if image.ndim == 2 else image
    filters = multiscale_basic_features(planes, sigma_min=1, channel_axis=-1)
    rows, labels = filters.reshape(mask.size, -1), mask.ravel()
    trees = RandomForestClassifier(100, n_jobs=torch.get_num_threads(), random_state=0)
    return lambda: trees.fit(rows[labels != 255], labels[labels != 255]).predict(rows)


def show(label, times):
    print(f"| {label} | {median(times):.2f} | {min(times):.2f} to {max(times):.2f} |", flush=True)


def session(browser, folder, label, truth, forest=None, image=None, more_strokes=0):
    """Returns the forest, which is made for `image` and the first strokes unless it is given."""
    context, started = browser.new_context(viewport=LAPTOP), time.perf_counter()
    with Server(folder) as server:
        painter, random = Painter(context, server.address), np.random.RandomState(0)
        painter.page.get_by_text("512 × 512").wait_for()
        while not painter.colour("picture", (256, 256))[3]:
            pass
        show(f"{label}: from the command to the image", [time.perf_counter() - started])
        painter.page.evaluate(STOPWATCH)
        for name in CLASSES[len(painter.classes()) :]:
            painter.add_class(name)
        saved = folder / "painted/masks/0.png"
        while not saved.exists() or (np.array(Image.open(saved)) != 255).sum() < PAINTED:
            draw(painter, truth, random)
            painter.page.get_by_text("All saved").wait_for()
        forest = forest or forest_of(image, np.array(Image.open(saved)))
        timed(f"{label}: a stroke", painter.settle(), server, forest, truth, random)
        for _ in range(more_strokes):
            draw(painter, truth, random)
        if more_strokes:
            label_after = f"{label}: after {more_strokes} more"
            timed(label_after, painter.settle(), server, forest, truth, random)
        print(f"| {label}: the server's peak memory, GB | {peak_memory(server):.2f} | |")
    context.close()
    return forest


def main():
    colour, truth = tissue()
    grey = np.array(Image.fromarray(colour).convert("L"))
    print(describe(torch.device("cpu")), "\n\n| Seconds | median | range |\n| --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as temporary, chromium() as browser:
        root = Path(temporary)
        os.environ["SEGACIL_CACHE_DIR"] = str(root / "cache")
        session(browser, filled(root / "colour", colour, 1), "colour", truth, image=colour)
        clicking(browser, root / "colour")
        folder = filled(root / "grey", grey, 1)
        forest = session(browser, folder, "grey", truth, image=grey, more_strokes=MANY_STROKES)
        session(browser, filled(root / "many", grey, MANY_IMAGES), "1,000 grey", truth, forest)
        folder = filled(root / "masked", grey, MANY_IMAGES, truth)
        session(browser, folder, "1,000 grey, with masks", truth, forest)


main()
