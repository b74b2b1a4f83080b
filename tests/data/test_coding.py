"""Columns and their names, against formulaic's own."""

import formulaic
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxord.data.formulas.coding import learn_coding
from jaxord.data.formulas.parsing import parse_terms
from jaxord.data.source import Source
from tests import datasets

DATA = datasets.synthetic(200).assign(h=lambda d: np.where(d.g % 2, "odd", "even"))
FACTORS = [
    "x",
    "f",
    "h",
    "C(s)",
    "C(f, contr.sum)",
    "np.log(z)",
    "bs(z, df=4)",
    "poly(x, 2)",
    "I(x ** 2)",
    "center(w)",
    "cr(w, df=3)",
]
terms = st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3, unique=True).map(":".join)


@settings(max_examples=80)
@given(st.lists(terms, min_size=1, max_size=4).map(" + ".join))
def test_same_columns_as_formulaic(formula):
    frame = Source(DATA).frame(list(DATA))
    coding, _ = learn_coding({"main": parse_terms(formula, list(frame))}, frame)
    expected, later = formulaic.model_matrix(formula, DATA), frame.iloc[50:60]
    assert [column.name for column in coding.columns] == list(expected.columns)
    for k, column in enumerate(coding.columns[1:], 1):
        assert_allclose(
            coding.column(coding.values(later), k) + column.centre,
            expected.iloc[50:60, k],
            atol=1e-12,
        )
