"""Runs `segacil paint`, and works its page in headless Chromium as a person would."""

import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

PATIENCE = 180_000  # milliseconds. It bounds a hang, and is no measure of speed
LAPTOP = {"width": 1366, "height": 768}
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

_PLACE = """async ([x, y]) => {
  const { viewport } = await import("./viewport.js");
  const { left, top } = document.getElementById("stage").getBoundingClientRect();
  return [left + viewport.x + x * viewport.scale, top + viewport.y + y * viewport.scale];
}"""
SHOWN = """([id, x, y]) => {
  const canvas = document.getElementById(id), { left, top } = canvas.getBoundingClientRect();
  const copy = new OffscreenCanvas(1, 1).getContext("2d");
  copy.drawImage(canvas, -Math.floor(x - left), -Math.floor(y - top));
  return [...copy.getImageData(0, 0, 1, 1).data];
}"""


class Server:
    def __init__(self, folder, *flags, port=0):
        command = ["-m", "segacil_ext", "paint", folder, "--no-browser", "--port", port, *flags]
        self.process = subprocess.Popen(
            [sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address.startswith("http://127.0.0.1:"), "the server has not started"
        self.port = urlsplit(self.address).port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE / 1000)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


class Painter:
    """Points are in the image's pixels, across and down."""

    def __init__(self, context, address):
        self.page, self.errors = context.new_page(), []
        self.page.set_default_timeout(PATIENCE)
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.goto(address)

    def settle(self):
        """Until every edit is saved, and its prediction is on the screen."""
        self.page.wait_for_selector("body[data-settled]")
        return self

    def place(self, point):
        return self.page.evaluate(_PLACE, list(point))

    def drag(self, *points, button="left"):
        first, *rest = (self.place(point) for point in points)
        self.page.mouse.move(*first)
        self.page.mouse.down(button=button)
        for place in rest:
            self.page.mouse.move(*place)
        self.page.mouse.up(button=button)

    def zoom_in(self, point, pixels):
        """By that much of the wheel."""
        before = self.page.text_content("#zoom")
        self.page.mouse.move(*self.place(point))
        self.page.mouse.wheel(0, -pixels)
        expect(self.page.locator("#zoom")).not_to_have_text(before)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def size(self, pixels):
        self.page.fill("#size", str(pixels))
        self.page.locator("#size").blur()

    def add_class(self, name):
        self.page.fill("#new-class", name)
        self.page.press("#new-class", "Enter")
        self.settle()

    def choose(self, name):
        self.page.get_by_title(name, exact=True).click()

    def paint(self, name, *points):
        self.choose(name)
        self.drag(*points)
        self.settle()

    def edit_class(self, name):
        self.page.get_by_label(f"Edit {name}", exact=True).click()

    def open(self, name):
        self.page.get_by_title(name, exact=True).click()
        self.settle()

    def classes(self):
        return self.page.locator("#classes .name").all_text_contents()

    def chosen(self):
        return self.page.locator("#classes [aria-pressed=true] .name").all_text_contents()

    def colour(self, canvas, point):
        return self.page.evaluate(SHOWN, [canvas, *self.place(point)])

    def shown(self, canvas, point):
        """The class whose colour that canvas has there, or None."""
        *colour, alpha = self.colour(canvas, point)
        swatches = self.page.locator(".swatch").evaluate_all("s => s.map(e => e.style.background)")
        return self.classes()[swatches.index(f"rgb{tuple(colour)}")] if alpha else None
