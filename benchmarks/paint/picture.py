"""Makes docs/paint.jpg, from scikit-image's samples: python -m benchmarks.paint.picture"""

import io
import tempfile
from pathlib import Path

from PIL import Image
from skimage import data

from tests.paint.driver import LAPTOP, Painter, Server, chromium

SAMPLES = "coffee", "chelsea", "rocket", "immunohistochemistry"  # free of copyright
STROKES = {
    "background": [[(25, 40), (40, 200), (30, 360)], [(470, 40), (560, 150), (550, 360)]],
    "cup": [[(190, 90), (230, 40), (330, 32), (395, 90)], [(215, 215), (260, 265), (310, 255)]],
    "coffee": [[(235, 140), (290, 160), (345, 140)]],
    "saucer": [[(115, 200), (140, 300), (250, 360)], [(450, 190), (440, 290)]],
    "spoon": [[(350, 300), (368, 265), (398, 200)]],
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for name in SAMPLES:
            Image.fromarray(getattr(data, name)()).save(Path(folder, f"{name}.png"))
        with Server(folder) as server:
            painter = Painter(browser.new_context(viewport=LAPTOP), server.address).settle()
            painter.open("coffee.png")
            painter.size(7)
            for name, strokes in STROKES.items():
                if name not in painter.classes():
                    painter.add_class(name)
                for stroke in strokes:
                    painter.paint(name, *stroke)
            painter.page.mouse.move(0, 0)
            shot = Image.open(io.BytesIO(painter.page.screenshot()))
    shot.convert("RGB").save("docs/paint.jpg", quality=88, subsampling=0)
