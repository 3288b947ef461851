"""Times each feature through each interface, on a small input and a large one, with the defaults.

Every case has a process of its own. A command is timed whole, and Python from its second line.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

SIZES = {
    "small": {"images": 3, "side": 256, "picture": 256, "rows": 1000, "width": 1024},
    "large": {"images": 12, "side": 768, "picture": 2048, "rows": 50_000, "width": 8192},
}

_ROWS = "x, y = torch.randn({rows}, 256), torch.randint(21, ({rows},))"
_HEAD = _ROWS + "; head = sx.AnalyticHead(256, {width})"
_TREES = _ROWS + "; from segacil_ext.sklearn import AnalyticClassifier as C; c = C(width={width})"
_MODEL = "model = sx.Segmenter.load('model')"
_COUNTER = "model = sx.Segmenter.load('counter')"
_SESSION = (
    "import onnxruntime, numpy, PIL.Image; session = onnxruntime.InferenceSession('model.onnx');"
    "image = numpy.array(PIL.Image.open('picture.png')).transpose(2, 0, 1)"
)

# In order, since later cases use the files of earlier ones.
CASES = [
    ("Fit rows, and solve", "Python", _HEAD, "sx.fit_step(head, x, y); head.weight"),
    ("", "scikit-learn", _TREES, "c.fit(x.numpy(), y.numpy()).predict(x[:1].numpy())"),
    ("Check a folder", "command", "check first"),
    (
        "Learn",
        "Python",
        "model = sx.Segmenter(sx.load_encoder('dinov2_small'))",
        "model.learn('first')",
    ),
    ("", "command", "learn model --data first"),
    ("Learn the same again", "command", "learn model --data first"),
    ("Score with images held out", "command", "evaluate model --data first"),
    ("Learn a late class", "command", "learn model --data second"),
    ("Predict", "Python", _MODEL, "model.predict('picture.png')"),
    ("", "command", "predict model picture.png --out masks"),
    ("Predict polygons too", "command", "predict model picture.png --out shapes --polygons"),
    ("Learn objects", "command", "learn counter --data second --objects"),
    ("Count and measure", "Python", _COUNTER, "model.predict_objects('picture.png')"),
    ("", "command", "predict counter picture.png --out counted"),
    ("Export to ONNX", "command", "export model --out model.onnx"),
    ("Predict", "ONNX", _SESSION, "session.run(['mask'], dict(image=image))"),
    ("Forget an image", "Python", _MODEL, "model.forget('first/images/0.png')"),
    ("", "command", "forget model first/images/0.png"),
]

_TIMED = """
import time, torch, segacil_ext as sx
{}
began = time.perf_counter()
{}
print(time.perf_counter() - began)
"""


def scene(side, seed):
    """Thin veins and round blots, on grain."""
    random = np.random.default_rng([side, seed])

    def field(scale):
        coarse = Image.fromarray(random.standard_normal((side // scale,) * 2, np.float32))
        return np.array(coarse.resize((side, side), Image.Resampling.BICUBIC))

    mask = np.maximum(abs(field(32)) < 0.1, 2 * (field(16) > 1.2)).astype(np.uint8)
    colours = np.array([[150, 140, 130], [100, 90, 120], [170, 120, 90]])
    return (colours[mask] + random.normal(0, 25, (side, side, 3))).clip(0, 255).astype(
        np.uint8
    ), mask


def write_inputs(work, size):
    Image.fromarray(scene(size["picture"], 0)[0]).save(work / "picture.png")
    for label, (name, thing) in enumerate([("first", "vein"), ("second", "blot")], 1):
        for number in range(size["images"]):
            image, mask = scene(size["side"], 100 * label + number)
            for part, pixels in (("images", image), ("masks", (mask == label).astype(np.uint8))):
                (work / name / part).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(work / name / part / f"{number}.png")
        (work / name / "classes.txt").write_text(f"background\n{thing}")


def measure(work, size, *lines):
    """Seconds, and GB."""
    if lines[1:]:
        arguments = ["-c", _TIMED.format(*lines).format(**size)]
    else:
        arguments = ["-m", "segacil_ext", *shlex.split(lines[0])]
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=work, stdout=subprocess.PIPE)
    said = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{lines[-1]} failed")
    return float(said) if lines[1:] else time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    print("| Feature | Interface | Small: seconds | GB | Large: seconds | GB |")
    print("| --- | --- |" + " ---: |" * 4)
    with tempfile.TemporaryDirectory() as folder:
        for name, size in SIZES.items():
            Path(folder, name).mkdir()
            write_inputs(Path(folder, name), size)
        for feature, interface, *lines in CASES:
            found = (measure(Path(folder, name), size, *lines) for name, size in SIZES.items())
            figures = " | ".join(f"{seconds:.2f} | {peak:.1f}" for seconds, peak in found)
            print(f"| {feature} | {interface} | {figures} |", flush=True)
