"""The demo's labelled shapes. It loads without torch."""

from pathlib import Path

from segacil_ext.experiment.shapes import draw_shapes
from segacil_ext.outputs.folder import OutputFolder
from segacil_ext.raster.images import visible_files


def draw_demo(out: Path) -> Path:
    with OutputFolder(out / "shapes") as folder:
        draw_shapes(drawn := folder.staging, train=160, val=40, size=96)
        folder.put({path.relative_to(drawn).as_posix(): path for path in visible_files(drawn)})
    return folder.root
