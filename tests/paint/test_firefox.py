"""The main jobs in Firefox, by Mozilla's own driver: Playwright needs a build of its own."""

import os
import shutil
import socket

import numpy as np
import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from PIL import Image

from tests.paint import driver
from tests.paint.conftest import mask_of
from tests.paint.scene import BELOW, FILTERS, GREEN, GREY, RED

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
MARGIN, SIZE = 24, np.array([96, 64])

_RUN = """const [done, ...rest] = [...arguments].reverse();
Promise.resolve(({})(rest[0])).then(done, (error) => done(`${{error}}`));"""


class Painter:
    def __init__(self, firefox):
        self.firefox = firefox

    def run(self, function, argument=None):
        return self.firefox.execute_async_script(_RUN.format(function), [argument], sandbox=None)

    def until(self, selector):
        found = Wait(self.firefox, driver.PATIENCE / 1000)
        return found.until(lambda own: own.find_elements(By.CSS_SELECTOR, selector))[0]

    def settle(self):
        self.until("body[data-settled]")

    def place(self, point):
        """In the fitted image. Scripts from here do not share the page's modules."""
        stage = self.until("#stage").rect
        corner, room = np.array([[stage["x"], stage["y"]], [stage["width"], stage["height"]]])
        scale = min((room - 2 * MARGIN) / SIZE)
        return (corner + room / 2 + (point - SIZE / 2) * scale).round().astype(int).tolist()

    def drag(self, first, *rest):
        mouse = self.firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(*self.place(first)).pointer_down()
        for point in rest:
            mouse.pointer_move(*self.place(point))
        mouse.pointer_up().perform()
        self.settle()

    def press(self, *keys):
        """Those of one string are held together."""
        keyboard = self.firefox.actions.sequence("key", "keyboard")
        for chord in keys:
            for action, order in ((keyboard.key_down, chord), (keyboard.key_up, chord[::-1])):
                for key in order:
                    action(key)
        keyboard.perform()
        self.settle()

    def colour(self, canvas, point):
        return self.run(driver.SHOWN, [canvas, *self.place(point)])


@pytest.fixture
def firefox(tmp_path):
    if not FIREFOX:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Firefox on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = str(tmp_path / "firefox.log")
    browser = Marionette(bin=FIREFOX, headless=True, port=port, gecko_log=log)
    try:
        browser.start_session()
        browser.set_window_rect(**driver.LAPTOP)
        yield browser
    finally:
        browser.instance.close(clean=True)


def test_painting_undoing_counting_and_exporting(images, serve, firefox):
    firefox.navigate(serve(images, *FILTERS).address)
    (painter := Painter(firefox)).settle()
    painter.run("() => addEventListener('error', ({ message }) => { document.title = message; })")
    painter.drag(*GREY)
    for name, stroke in (("car", RED), ("tree", GREEN)):
        painter.until("#new-class").send_keys(name + Keys.ENTER)
        painter.drag(*stroke)
    assert [painter.colour("prediction", point) for point in BELOW] == [
        painter.colour("labels", (x, 20)) for x, _ in BELOW
    ]
    assert np.bincount((strokes := mask_of(images, "a"))[20])[:3].tolist() == [9, 9, 9]

    painter.press("e")
    painter.drag(*RED)
    assert not (mask_of(images, "a") == 1).any()
    painter.press(Keys.CONTROL + "z")
    assert np.array_equal(mask_of(images, "a"), strokes)

    painter.press("3", "p")
    for corner in ((70.5, 36.5), (90.5, 36.5), (90.5, 44.5), (70.5, 44.5)):
        painter.drag(corner)
    painter.press(Keys.ENTER, "a")
    painter.drag(BELOW[1])
    assert mask_of(images, "a")[[40, 52], [80, 48]].tolist() == [2, 1]

    painter.press("c")
    assert painter.until("#counts").text.split("\n") == ["car: 1 object", "tree: 1 object"]
    painter.until("#open-export").click()
    painter.until("#export-start").click()
    Wait(firefox, driver.PATIENCE / 1000).until(
        lambda _: "Exported" in painter.until("#export-status").text
    )
    mask = np.array(Image.open(images / "painted/export-1/masks/b.png"))
    assert mask[52, [16, 48, 80]].tolist() == [2, 1, 0]
    assert firefox.title == "segacil paint"
