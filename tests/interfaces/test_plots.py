"""Each plot draws its fit's own numbers."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jaxord as jo
from tests import datasets

DATA = datasets.synthetic()


@cache
def fit():
    return jo.ordinal("y ~ x + f", DATA, freq_weights="n")


def drawn(name, *arguments, source=None, **options):
    plot = getattr(jo.plot, name)
    return plot(fit() if source is None else source, *arguments, ax=Figure().subplots(), **options)


def bars(collection):
    """Each segment's two ends along x."""
    return np.reshape(collection.get_segments(), (-1, 2, 2))[:, :, 0]


def counts():
    return pd.crosstab(DATA.f, DATA.y, DATA.n, aggfunc="sum").to_numpy()


def test_forest():
    ax, table = drawn("forest"), fit().tidy(exponentiate=True).head(3)
    assert_allclose(ax.lines[0].get_xdata(), table.estimate)
    assert_allclose(bars(ax.collections[0]), table[["conf_low", "conf_high"]])
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert [names[round(y)] for y in ax.lines[0].get_ydata()] == ["x", "f: b", "f: c"]


def test_forest_says_where_an_estimate_is_infinite():
    with pytest.warns(jo.FitWarning, match="separation"):
        separated = jo.ordinal("y ~ x + f", DATA.assign(y=DATA.y.mask(DATA.f == "c", DATA.y.max())))
    (note,) = drawn("forest", source=separated).texts
    assert (note.get_text(), note.get_position()[1]) == ("no finite estimate", 3)


def test_cutpoints():
    ax = drawn("cutpoints")
    table = jo.cutpoint_fits(fit(), exponentiate=True).query("kind == 'coefficient'")
    for k, (_, own) in enumerate(table.groupby("level"), 1):
        assert_allclose(ax.lines[k].get_xdata(), own.estimate)
        assert_allclose(bars(ax.collections[k]), own[["conf_low", "conf_high"]])
    assert_allclose(bars(ax.collections[-1])[:, 0], np.exp(fit().params.iloc[:3]))


def test_probabilities_of_a_number():
    ax = drawn("probabilities", "x", points=4)
    for level, line, band in zip(fit().levels, ax.lines, ax.collections, strict=True):
        expected = [
            np.average(fit().predict(DATA.assign(x=x))[level], weights=DATA.n)
            for x in line.get_xdata()
        ]
        assert_allclose(line.get_ydata(), expected)
        table = jo.predictions(fit(), at={"x": line.get_xdata()}).query("level == @level")
        limits = np.unique(table[["conf_low", "conf_high"]])
        assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), limits)


def test_cumulative_probabilities_of_a_factor():
    ax = drawn("probabilities", "f", at={"x": 1}, cumulative=True)
    expected = fit().predict(pd.DataFrame({"x": 1, "f": list("abc")}), "cumulative")
    assert_allclose([line.get_xdata() for line in ax.lines], expected.T[:-1])


def test_stacked_bars():
    widths = [[bar.get_width() for bar in level] for level in drawn("stacked_bars", "f").containers]
    assert_allclose(np.transpose(widths), counts() / counts().sum(1, keepdims=True))


def test_empirical_logits():
    below = counts().cumsum(1)
    expected = np.log((below[:, -1:] - below[:, :-1] + 0.5) / (below[:, :-1] + 0.5))
    assert_allclose([line.get_ydata() for line in drawn("empirical_logits", "f").lines], expected.T)


def test_observed_predicted():
    lines = drawn("observed_predicted", bins=2).lines
    for level, line in zip(fit().levels, lines, strict=False):
        p = fit().predict()[level]
        weighted = pd.DataFrame({"p": p, "seen": DATA.y == level, "n": 1}).mul(DATA.n, axis=0)
        totals = weighted.groupby(p > p.median()).sum()
        assert_allclose(line.get_xydata(), totals[["p", "seen"]].div(totals.n, axis=0))


def test_residuals():
    points, means = drawn("residuals", "f", seed=3).lines[:2]
    residuals = jo.residuals(fit(), seed=3).surrogate
    assert_allclose(np.sort(points.get_ydata()), np.sort(residuals))
    expected = (residuals * DATA.n).groupby(DATA.f).sum() / DATA.n.groupby(DATA.f).sum()
    assert_allclose(means.get_ydata(), expected)


def test_influence():
    ax, distances = drawn("influence", labelled=2), jo.influence(fit()).cooks_distance
    assert_allclose([ends[1, 1] for ends in ax.collections[0].get_segments()], distances)
    assert [int(one.get_text()) for one in ax.texts] == distances.nlargest(2).index.tolist()


def test_power():
    table = pd.DataFrame({"n": [200, 100], "term": "x", "power": [0.9, 0.5], "mc_error": 0.02})
    (line, _, (errors,)) = drawn("power", source=table).containers[0]
    assert_allclose(line.get_xydata(), [[100, 0.5], [200, 0.9]])
    assert_allclose(errors.get_segments()[0][:, 1], [0.46, 0.54])
