"""Models that must agree with each other, or with a closed form."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxord as jo
from tests import datasets

DATA, FORMULA = datasets.synthetic(), "y ~ x + z + f"
counts = st.lists(st.integers(1, 500), min_size=4, max_size=4)


def test_free_adjacent_category_is_multinomial():
    free, multinomial = (
        jo.adjacent_category(FORMULA, DATA, nonparallel=True),
        jo.multinomial(FORMULA, DATA),
    )
    assert_allclose(free.predict(), multinomial.predict(), atol=1e-10)
    assert_allclose(
        free.tidy().query("term == 'x'").estimate.cumsum(),
        multinomial.tidy().query("term == 'x'").estimate,
    )


@pytest.mark.parametrize("against", ["lower", "higher"])
def test_free_continuation_ratio_is_its_binary_fits(against):
    fit = jo.continuation_ratio(FORMULA, DATA, against=against, nonparallel=True)
    stages = jo.binary_fits(fit)
    assert_allclose(sum(stage.loglik for stage in stages.values()), fit.loglik)
    for cut, stage in stages.items():
        assert_allclose(
            fit.tidy().set_index("level").loc[cut, ["estimate", "std_error"]],
            stage.tidy()[["estimate", "std_error"]],
            rtol=1e-6,
        )


@pytest.mark.parametrize(
    ("model", "forward", "backward"),
    [
        (jo.ordinal, {"link": "cloglog"}, {"link": "loglog"}),
        (jo.continuation_ratio, {"against": "lower"}, {"against": "higher"}),
    ],
)
def test_reversing_the_levels(model, forward, backward):
    one, other = (
        model(FORMULA, DATA, **forward),
        model(FORMULA, DATA, levels=[4, 3, 2, 1], **backward),
    )
    assert_allclose(one.params, -other.params.iloc[[0, 1, 2, 3, 6, 5, 4]], atol=1e-9)


def test_binary_cloglog_is_the_cumulative_loglog():
    table = pd.DataFrame({"y": [0, 1, 0, 1], "x": [0, 0, 1, 1], "n": [30, 10, 20, 40]})
    cloglog = np.log(-np.log(1 - np.array([1 / 4, 2 / 3])))
    assert_allclose(
        jo.ordinal("y ~ x", table, link="loglog", freq_weights="n").params,
        [cloglog[1] - cloglog[0], -cloglog[0]],
    )


@given(counts)
def test_two_by_two_table_gives_woolfs_interval(cells):
    a, b, c, d = cells
    row = (
        jo.ordinal(
            "y ~ x",
            pd.DataFrame({"y": [0, 1, 0, 1], "x": [0, 0, 1, 1], "n": cells}),
            freq_weights="n",
        )
        .tidy()
        .iloc[0]
    )
    assert_allclose(
        [row.estimate, row.std_error],
        [np.log(a * d / (b * c)), np.sqrt(1 / a + 1 / b + 1 / c + 1 / d)],
        rtol=1e-6,
        atol=1e-9,
    )


@given(counts)
def test_firth_adds_a_half_to_the_end_levels_of_a_cumulative_logit(cells):
    fit = jo.ordinal(
        "y ~ 1", pd.DataFrame({"y": [1, 2, 3, 4], "n": cells}), freq_weights="n", penalty="firth"
    )
    below = np.cumsum(cells)[:-1]
    assert_allclose(fit.params, np.log((below + 0.5) / (sum(cells) - below + 0.5)), atol=1e-8)


@given(st.integers(0, 1000))
@pytest.mark.slow
def test_stereotype_lies_between_adjacent_category_and_multinomial(seed):
    data = datasets.synthetic(300, seed)
    data["y"] = np.random.default_rng(seed).permutation(4)[
        data.y - 1
    ]  # the scores are then not in order
    logliks = [
        model(FORMULA, data).loglik
        for model in (jo.adjacent_category, jo.stereotype, jo.multinomial)
    ]
    assert logliks == sorted(logliks)
    assert_allclose(
        logliks[1], jo.stereotype(FORMULA, datasets.synthetic(300, seed)).loglik, atol=1e-7
    )


@pytest.mark.slow
def test_indexed_thresholds_equal_the_spread_out_ones():
    data = datasets.synthetic(3000, levels=25)
    indexed = jo.ordinal(FORMULA, data, robust=True)
    family = jo.Family(
        "padded by hand",
        lambda y, cuts, eta: jo.links.logit.log_between(
            *(jnp_pad(cuts)[y + k] - eta for k in (0, 1))
        ),
        {"eta": jo.Linear(), "cuts": jo.Thresholds(whole=True)},
    )
    whole = jo.fit(family, FORMULA, data, robust=True)
    assert_allclose(
        indexed.tidy()[["estimate", "std_error"]],
        whole.tidy()[["estimate", "std_error"]],
        rtol=1e-6,
    )


def jnp_pad(cuts):
    import jax.numpy as jnp

    return jnp.concatenate([jnp.array([-1e30]), cuts, jnp.array([1e30])])
