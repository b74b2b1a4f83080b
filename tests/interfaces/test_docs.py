"""The manual's examples and the notebooks run."""

import doctest
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import nbclient
import nbformat
import pytest

import jaxord as jo

ROOT = Path(__file__).parents[2]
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
@pytest.mark.slow(but=["1-a-whole", "7-the-jax"])
def test_notebooks_run_without_a_warning(path, tmp_path):
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert len(outputs) >= 4
    assert not [output.text for output in outputs if "FitWarning" in output.get("text", "")]


def public_functions():
    owners = {jo: jo.__all__, jo.plot: jo.plot.__all__, jo.core: jo.core.__all__}
    owners[jo.Fit] = [name for name in vars(jo.Fit) if not name.startswith("_")]
    members = [getattr(owner, name) for owner, names in owners.items() for name in names]
    return list(filter(inspect.isfunction, members))


@pytest.mark.parametrize("function", public_functions(), ids=lambda one: one.__qualname__)
def test_help_has_the_options_the_result_and_an_example_that_runs(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text = inspect.getdoc(function)
    for name in set(inspect.signature(function).parameters) - {"self"}:
        assert f"{name}:" in text or "as for `" in text.split("Returns:")[0], name
    assert "Returns:" in text
    example = doctest.DocTestParser().get_doctest(text, {}, function.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    plt.close("all")
    assert attempted > failed == 0


def test_the_reference_has_every_public_name():
    documented = set(
        re.findall(
            r"::: jaxord\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE
        )
    )
    assert set(jo.__all__) - documented == {"Truth", "core", "links", "plot"}
