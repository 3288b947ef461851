"""The server's peak memory, once it has done all its work: python -m benchmarks.paint.memory"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.paint.scenes import CLASSES, MANY_IMAGES, filled, peak_memory, tissue
from tests.paint.driver import LAPTOP, Painter, Server, chromium

SIDE = 6000
PATIENCE = 3_600_000  # milliseconds


def opened(browser, server):
    painter = Painter(browser.new_context(viewport=LAPTOP), server.address)
    painter.page.set_default_timeout(PATIENCE)
    return painter.settle()


def many_images(painter, server):
    """Until every mask is learned, and the other images have been looked at for their doubt."""
    while True:
        answer = painter.page.request.post(f"{server.address}neediest", data="{}")
        if answer.ok and answer.json()["among"] > 0.9 * MANY_IMAGES:
            return
        time.sleep(20)


def large_image(painter, server):
    """All of it is in view, so all of it is predicted."""
    for name in CLASSES[len(painter.classes()) :]:
        painter.add_class(name)
    painter.size(40)
    for number, name in enumerate(CLASSES):
        painter.choose(name)
        painter.drag((500, 1000 + 2000 * number), (5500, 1000 + 2000 * number))
    painter.settle()


def main():
    image, truth = tissue()
    large = np.pad(image, [(0, SIDE - len(image))] * 2 + [(0, 0)], "symmetric")
    print("| | The server's peak memory, GB |\n| --- | ---: |")
    with tempfile.TemporaryDirectory() as temporary, chromium() as browser:
        os.environ["SEGACIL_CACHE_DIR"] = str(Path(temporary, "cache"))
        for label, work, contents in (
            ("A colour image of 6,000 × 6,000", large_image, (large, 1)),
            ("1,000 colour images, with masks", many_images, (image, MANY_IMAGES, truth)),
        ):
            with Server(filled(Path(temporary, work.__name__), *contents)) as server:
                work(painter := opened(browser, server), server)
                print(f"| {label} | {peak_memory(server):.2f} |", flush=True)
                painter.page.context.close()


main()
