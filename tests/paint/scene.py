"""Strokes on the `images` fixture, and what the page then shows."""

from playwright.sync_api import expect

from tests.paint.driver import PATIENCE

expect.set_options(timeout=PATIENCE)

FILTERS = "--encoder", "none"
GREY, RED, GREEN = ([(x, 8), (x, 30)] for x in (16, 48, 80))
BELOW = [(x, 52) for x in (16, 48, 80)]  # where no stroke goes


def predicted(painter):
    return [painter.shown("prediction", point) for point in BELOW]


def with_three_classes(painter):
    painter.settle().paint("background", *GREY)
    for name, stroke in (("car", RED), ("tree", GREEN)):
        painter.add_class(name)
        painter.paint(name, *stroke)
    return painter


def export(painter):
    painter.page.click("#open-export")
    painter.page.click("#export-start")
    expect(painter.page.locator("#export-status")).to_contain_text("Exported to")
    return painter.page.text_content("#command")
