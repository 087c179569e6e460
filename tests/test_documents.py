"""The Python blocks of each page run, top to bottom, in one namespace."""

import json
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*.md"))]
API = sorted(ROOT.glob("docs/api/*.md"))
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
# These compile a structure that no other quick test does.
SLOW = {
    "comparing.md",
    "garch.md",
    "switching_garch.md",
    "stochastic_volatility.md",
    "extending.md",
}


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, id=p.name, marks=[pytest.mark.slow] * (p.name in SLOW)) for p in PAGES],
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)


def test_the_api_reference_is_current():
    expected = runpy.run_path(str(ROOT / "docs/build_api.py"))["pages"]()
    stale = [page.name for page in API if page.read_text("utf-8") != expected.get(page)]
    assert not stale, "run docs/build_api.py"
    assert set(API) == set(expected)


def prose(page):
    if page.suffix == ".ipynb":
        cells = json.loads(page.read_text("utf-8"))["cells"]
        return "\n\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*names, *(f"{name}-1" for name in names if names.count(name) > 1)}


@pytest.mark.parametrize("page", PAGES + API + NOTEBOOKS, ids=lambda p: str(p.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
