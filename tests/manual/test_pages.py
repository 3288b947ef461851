"""The manual's examples run. `make docs` checks the links of all pages but the README."""

import re

import pytest

from tests.manual import follow, reference
from tests.support import ROOT

OUTCOMES = {
    "own-images": ["new: crack", "1 changed", "image,class,pixels", "30.png"],
    "maps": ["(void)", "IoU on the strokes", "scene.tif,water", "m2"],
    "objects": ["median size", "unit,count", "10.png,1,grain", "mm2"],
    "protocols": ["analytic, dinov2_small, overlap 3-1", r"$\pm$", r"\end{tabular}"],
    "kernels": ["fit_step"],
    "own-network": [],
}


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{n}.md" for n in ("python", "dyson", "encoders", "ops"))]
)
def test_the_python_examples_run(page, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL
    )
    assert blocks
    exec(compile("\n".join(blocks), page, "exec"), {})


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda p: p.stem)
def test_a_tutorial_works_from_top_to_bottom(page, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = follow.follow(page, tmp_path)
    assert [text for text in OUTCOMES[page.stem] if text not in printed] == []


def test_the_reference_is_the_commands_own_help():
    assert (ROOT / "docs/commands.md").read_text("utf-8") == reference.page(), "run make format"


def test_every_link_of_the_readme_has_its_page_and_heading():
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / "README.md").read_text("utf-8"))
    assert links
    for path, anchor in links:
        target = ROOT / (path or "README.md")
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_users_part_is_short():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("docs/tutorials/*.md")]
    assert sum(len(page.read_text("utf-8").split()) for page in pages) < 12_000
