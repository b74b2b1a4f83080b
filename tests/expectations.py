"""What each function's result must equal, by another route from the same fit.

Each check takes the result, the fit, and the data that it was fitted to.
"""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import stats

import jaxord as jo

TEXTBOOK = ("χ²", "Wald", "adjusted Wald F")


def in_every_table(table, holds_estimate):
    """Intervals are in order, and uncorrected p-values are their statistics' tails."""
    for column in {"estimate", "std_error", "conf_low", "power", "cooks_distance"} & set(table):
        assert np.isfinite(table[column]).all(), column
    if "conf_low" in table:
        assert (table.conf_low <= table.conf_high).all()
    if "conf_low" in table and holds_estimate:
        assert table.estimate.between(table.conf_low, table.conf_high).all()
    if "p_value" not in table:
        return
    tested = table[table.p_value.notna()]
    assert len(tested)
    assert tested.p_value.between(0, 1).all()
    plain = tested[tested.method.isin(TEXTBOOK)] if "method" in table else tested
    if "df" in table:
        below = plain.get("df_denom", pd.Series(np.nan, plain.index))
        as_f = stats.f.sf(plain.statistic, plain["df"], below)
        tails = np.where(below.isna(), stats.chi2.sf(plain.statistic, plain["df"]), as_f)
        assert_allclose(plain.p_value, tails, rtol=1e-6, atol=1e-300)


def _is_choice(data):
    return "option" in data


def _weights(fit, data):
    return data.w if fit.estimate.weighted else pd.Series(1.0, data.index)


def _mean_probabilities(fit, data):
    p = fit.predict(data)
    if _is_choice(data):
        return p.groupby(data.option).mean().to_numpy()
    return np.average(p, axis=0, weights=_weights(fit, data))


def _slope(fit, data, **steps):
    up, down = (
        data.assign(**{name: data[name] + side * 1e-5 * step for name, step in steps.items()})
        for side in (1, -1)
    )
    return (_mean_probabilities(fit, up) - _mean_probabilities(fit, down)) / 2e-5


def _observed(fit, data):
    """Rows × levels: whether each is the row's own."""
    outcome = data[fit.formula.split()[0]].to_numpy()
    return outcome[:, None] == np.array(fit.levels)


def glance(result, fit, data):
    assert result.n_params == len(fit.params)
    if "bic" in result:
        assert_allclose(result.bic, -2 * fit.loglik + np.log(fit.nobs) * len(fit.params))


def exponentiate(table, fit, data):
    slopes = (table.kind == "coefficient").to_numpy()
    assert_allclose(table.estimate[slopes], np.exp(fit.params[slopes]))


def profile(table, fit, data):
    slopes, wald = table.kind == "coefficient", fit.tidy()
    widths = [(one.conf_high - one.conf_low)[slopes] for one in (table, wald)]
    assert_allclose(*widths, rtol=0.25)


def predict(p, fit, data):
    assert_allclose(p.groupby(data.case).sum() if _is_choice(data) else p.sum(axis=1), 1)


def wald_test(table, fit, data):
    assert_allclose(table.statistic, fit.params.iloc[1] ** 2 / fit.vcov.iloc[1, 1])


def contrast(table, fit, data):
    expected = 2 * fit.params.iloc[1], 2 * np.sqrt(fit.vcov.iloc[1, 1])
    assert_allclose(table[["estimate", "std_error"]].iloc[0], expected)


def lr_test(table, fit, data):
    assert table.p_value.iloc[0] < 1e-4  # the outcome does depend on x
    if not fit.estimate.is_sampled and fit.estimate.has_likelihood:
        assert_allclose(table.statistic, jo.term_tests(fit).statistic["x"], rtol=1e-3)


def compare(table, fit, data):
    assert_allclose(table.iloc[0][["loglik", "aic", "delta_aic"]], [fit.loglik, fit.aic, 0])


def term_tests(table, fit, data):
    assert table["df"]["f"] <= fit.params.index.str.contains("f[", regex=False).sum()
    assert table.statistic["x"] > 15  # the outcome does depend on x


def brant(table, fit, data):
    assert table["df"].iloc[0] == table["df"].iloc[1:].sum()
    if not fit.estimate.is_sampled:
        assert_allclose(table.statistic.iloc[0], jo.parallel_tests(fit).statistic["brant"])


def cutpoint_fits(table, fit, data):
    alone = jo.ordinal("I(y > 2) ~ x + z + f", data)
    if fit.estimate.model.has_rows_as_units and fit.estimate.has_likelihood:
        alone = alone.update(sampling_weights="w") if fit.estimate.weighted else alone
        assert_allclose(table.query("level == '2|3'").estimate[1:], alone.params[:-1], rtol=1e-5)
    assert table.groupby("level").size().tolist() == [5] * 4


def binary_fits(fits, fit, data):
    assert [len(one.levels) for one in fits.values()] == [2] * (len(fit.levels) - 1)


def merge_tests(table, fit, data):
    second = ", ".join(f"`{label}` = 0" for label in fit.params.index[4:] if label[0] == "2")
    assert_allclose(table.statistic["1 & 2"], jo.wald_test(fit, second).statistic)


def observed_expected(table, fit, data):
    totals, weights = table.groupby("level")[["observed", "expected"]].sum(), _weights(fit, data)
    assert_allclose(totals.observed / len(data), weights @ _observed(fit, data) / weights.sum())
    assert_allclose(totals.expected / len(data), _mean_probabilities(fit, data))


def residuals(table, fit, data):
    p, observed = fit.predict(data).to_numpy(), _observed(fit, data)
    if "surrogate" not in table:
        assert_allclose(table, observed - p, atol=1e-12)
        return
    side = 1 - 2 * observed.cumsum(1) + observed
    assert_allclose(table.probability_scale, (side * p).sum(1), atol=1e-10)


def influence(table, fit, data):
    """The scores of a maximum add to zero."""
    if fit.estimate.has_likelihood:
        assert_allclose(table.filter(like="dfbeta").sum(), 0, atol=1e-3)


def predictions(table, fit, data):
    assert_allclose(table.estimate, _mean_probabilities(fit, data))


def effects(table, fit, data):
    assert_allclose(table.query("term == 'z'").estimate, _slope(fit, data, z=1), atol=1e-7)


def elasticities(table, fit, data):
    expected = _slope(fit, data, x=data.x * (data.option == "a")) / _mean_probabilities(fit, data)
    assert_allclose(table.query("changed == 'a'").estimate, expected, atol=1e-6)


def willingness_to_pay(table, fit, data):
    assert_allclose(table.estimate, -fit.params[table.index] / fit.params["x"])


def group_effects(table, fit, data):
    assert len(table) == data.g.nunique()
    assert (table.std_error <= fit.params.iloc[-1] + 1e-12).all()


def bootstrap(table, fit, data):
    assert_allclose(table.estimate, fit.params.to_numpy()[table.index])


def scan(table, fit, data):
    (name,) = table.variable.unique()
    wider = fit.update(f". ~ . + {name}").tidy()
    assert_allclose(table.estimate, wider.estimate[wider.variable == name])
    assert_allclose(table.q_value, table.p_joint)


def likelihood(value, fit, data):
    assert_allclose(value, fit.loglik, rtol=1e-9)


def simulate(frame, fit, data):
    assert len(frame) == 50
    assert frame.iloc[:, -1].isin(fit.levels).all()


def simulation_study(table, fit, data):
    assert_allclose(table.truth, fit.params)
    assert_allclose(table.bias, table["mean"] - table.truth, atol=1e-12)


def power(table, fit, data):
    assert table.query("term == 'x'").power.item() == 1


def sample_size(row, fit, data):
    assert 10 <= row.n < fit.nobs  # the effect is a strong one


def report(page, fit, data):
    assert f"{fit.nobs:,} observations" in page


CHECKS = {
    check.__name__: check
    for check in (
        *(glance, exponentiate, profile, predict, wald_test, contrast, lr_test, compare),
        *(term_tests, brant, cutpoint_fits, binary_fits, merge_tests, observed_expected),
        *(residuals, influence, predictions, effects, elasticities, willingness_to_pay),
        *(group_effects, bootstrap, likelihood, simulate, simulation_study, power, report),
        *(sample_size, scan),
    )
} | {"shares": predictions, "contrast, of a function": contrast}
