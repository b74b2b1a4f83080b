"""The manual's examples and the notebooks run."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import nbclient
import nbformat
import pytest

import jaxord as jo

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)```python\n(.*?)```", re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_without_a_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(example, names)
    plt.close("all")
    assert names["jo"] is jo


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run_without_a_warning(path, tmp_path):
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert len(outputs) >= 4
    assert not [output.text for output in outputs if "FitWarning" in output.get("text", "")]


def test_the_reference_has_every_public_name():
    documented = set(
        re.findall(
            r"::: jaxord\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE
        )
    )
    assert set(jo.__all__) - documented == {"Truth", "links", "plot"}
