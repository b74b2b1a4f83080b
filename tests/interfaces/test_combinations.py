"""The tables in docs/combinations.md are true."""

from functools import cache
from pathlib import Path

import pytest

from tests.combinations import FITS, FUNCTIONS, MODELS, OPTIONS, function_works, option_works


@cache
def documented():
    marks, header = {}, []
    for line in (
        (Path(__file__).parents[2] / "docs" / "combinations.md").read_text("utf-8").splitlines()
    ):
        first, *cells = [cell.strip() for cell in line.strip("|").split("|")]
        if line.startswith("|") and not first:
            header = cells
        elif first.startswith("`") and cells:
            marks |= {
                (model, first.strip("`")): cell == "✓"
                for model, cell in zip(header, cells, strict=True)
            }
    return marks


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow(but=["ordinal", "conditional"])
def test_options(model):
    assert {option: option_works(model, option) for option in OPTIONS} == {
        option: documented()[model, option] for option in OPTIONS
    }


@pytest.mark.parametrize("model", FITS)
@pytest.mark.slow(
    but=["ordinal", "multinomial", "design", "loaded", "pooled", "streamed", "conditional"]
)
def test_functions(model):
    assert {name: function_works(model, name) for name in FUNCTIONS} == {
        name: documented()[model, name] for name in FUNCTIONS
    }
