"""Every default p-value and interval of one sample, each judged against the truth.

A record is (function, row, kind, outcome). The kind is `size` for a true null, `miss` for an
interval and `power` for a false null. The outcome is 1, 0, or NaN where jaxord gives no answer.
"""

from contextlib import suppress
from functools import cache

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxord as jo
from tests.calibration.cells import CLUSTERS, population

NULL_TERMS = ("z", "f")


def rejects(function, p_values, kind="size"):
    return [
        (function, str(row), kind, np.nan if np.isnan(p) else p < 0.05)
        for row, p in p_values.items()
    ]


def misses(function, table, truth, names):
    truth = np.asarray(truth, float)
    unknown = np.isnan(table.conf_low + truth) & ~np.isinf(table.conf_low) | table.conf_high.isna()
    outside = np.where(unknown, np.nan, (table.conf_low > truth) | (table.conf_high < truth))
    return [
        (function, str(row), "miss", one)
        for row, one, t in zip(names, outside, truth, strict=True)
        if not np.isnan(t)
    ]


def records(cell, rng, fault):
    """Functions that refuse a sample leave no record, which shows in their count of runs."""
    data = cell.draw(rng, fault)
    try:
        fit = _finished(cell, data, rng)
    except jo.DataError, jo.ConvergenceError:
        return []
    gathered = []
    for part in (
        (_checks,) if fault else (_parameters, _terms, _checks, _margins, _no_signal, _tables)
    ):
        with suppress(jo.DataError, jo.ConvergenceError):
            for some in part(cell, fit, data):
                gathered += some
    if not fault:
        return gathered
    return [
        (name, row, "power", one) for name, row, _, one in gathered if _is_false(cell, name, row)
    ]


def _is_false(cell, function, row):
    """Whether the fault breaks this null. It spares IIA, and a free `t` absorbs much of it."""
    if function == "goodness_of_fit":
        return True
    return function != "iia_tests" and cell.model != "partial" and row not in ("x", "z", "f")


def _finished(cell, data, rng):
    if cell.then == "imputations":
        return jo.pool(cell.fit(one) for one in _imputed(data, rng))
    fit = cell.fit(data)
    return jo.bootstrap(fit, 256, seed=int(rng.integers(2**31))) if cell.then else fit


def _imputed(data, rng, count=5):
    """`x` is lost more often among the treated, and drawn by Bayesian regression."""
    lost = rng.random(len(data)) < np.where(data.t == "yes", 0.35, 0.15)
    others = pd.get_dummies(data[["t", "z", "f", "y"]].astype({"y": str}), drop_first=True)
    others = np.c_[np.ones(len(data)), others].astype(float)
    inverse = np.linalg.pinv(others[~lost].T @ others[~lost])
    slopes = inverse @ others[~lost].T @ data.x[~lost]
    squares = ((data.x[~lost] - others[~lost] @ slopes) ** 2).sum()
    for _ in range(count):
        variance = squares / rng.chisquare((~lost).sum() - others.shape[1])
        drawn = others @ rng.multivariate_normal(slopes, variance * inverse, method="eigh")
        yield data.assign(x=data.x.mask(lost, drawn + rng.normal(0, np.sqrt(variance), len(data))))


def _true_parameters(cell, fit, table):
    slopes = dict(zip(("x", "t"), cell.slopes, strict=True))
    complete, truth = len(fit.levels) == cell.levels, []
    for row in table.itertuples():
        value = slopes.get(row.variable, 0.0)
        if row.kind == "threshold" and complete and cell.model != "adjacent":
            value = cell.thresholds[int(row.level.split("|")[0]) - 1] + cell.slopes[1] / 2
        elif row.kind == "score" and complete:
            value = cell.scores[row.level - 1]
        elif row.kind == "sd":
            value = cell.group_sd
        elif row.kind == "scale":
            value = 0.0
        elif row.kind != "coefficient":
            value = np.nan
        elif cell.model == "multinomial":
            value *= cell.scores[row.level - 1]
        truth.append(value)
    return truth


def _parameters(cell, fit, data):
    table = fit.tidy().set_axis(fit.params.index)
    yield misses("tidy", table, _true_parameters(cell, fit, table), table.index)
    yield rejects("tidy", table.p_value[table.variable.isin(NULL_TERMS)])
    yield rejects("tidy", table.p_value[table.variable == "t"].tail(1), "power")
    if cell.group_sd:
        truth = data.groupby("cluster").intercept.first()
        yield misses("group_effects", jo.group_effects(fit)[:3], truth[:3].to_numpy(), range(3))
    b, c = (table.index[table.term == f"f[T.{level}]"][-1] for level in "bc")
    gap = jo.contrast(fit, f"`{c}` - `{b}`")
    yield misses("contrast", gap, [0], ["f"]) + rejects("contrast", gap.p_value.set_axis(["f"]))
    x, t = (table.index[table.variable == name][-1] for name in "xt")
    true = dict(zip(table.index, _true_parameters(cell, fit, table), strict=True))

    def curved(p):
        return {"ratio": jnp.exp(p[t]), "product": p[x] * p[t], "null": jnp.expm1(p[c] - p[b])}

    if len(data) <= 60:  # each call compiles and searches, and these curve most on few rows
        values = jo.contrast(fit, curved)
        yield misses("contrast of a function", values, list(curved(true).values()), values.index)
        yield rejects("contrast of a function", values.p_value[["null"]])
    both = jo.wald_test(fit, f"`{b}` = 0, `{table.index[table.term == 'z'][0]}` = 0")
    yield rejects("wald_test", both.p_value.set_axis(["z and f"]))


def _terms(cell, fit, data):
    for test in ("wald", "likelihood_ratio")[: 1 + fit.estimate.has_likelihood]:
        p_values = jo.term_tests(fit, test).p_value
        yield rejects(f"term_tests, {test}", p_values[list(NULL_TERMS)])
        yield rejects(f"term_tests, {test}", p_values[["t"]], "power")
    if fit.estimate.has_likelihood and not cell.then:
        ratio = jo.lr_test(fit, fit.update("y ~ x + t")).p_value
        yield rejects("lr_test", ratio.set_axis(["z and f"]))
    if not cell.then:
        scan = jo.scan(fit.update("y ~ x + t"), list(NULL_TERMS)).drop_duplicates("variable")
        yield rejects("scan", pd.Series({"either null exposure": scan.q_value.min()}))
    if cell.model == "multinomial":
        merges = jo.merge_tests(fit).p_value
        yield rejects("merge_tests", merges[["1 & 2"]]) + rejects(
            "merge_tests", merges[[f"1 & {fit.levels[-1]}"]], "power"
        )


def _checks(cell, fit, data):
    """The tests of the model's own assumptions."""
    if cell.then:
        return
    if cell.model in ("logit", "probit", "partial"):
        yield rejects("brant", jo.brant(fit).p_value)
    elif cell.model in ("adjacent", "continuation", "scale", "scales", "remote scale"):
        yield rejects("parallel_tests by term", jo.parallel_tests(fit, by_term=True).p_value)
    if cell.model not in ("multinomial", "stereotype", "Firth"):
        yield rejects("parallel_tests", jo.parallel_tests(fit).p_value)
    if not cell.group_sd:
        yield rejects("goodness_of_fit", jo.goodness_of_fit(fit).p_value)
    if cell.model == "multinomial":
        yield rejects("iia_tests", jo.iia_tests(fit, seed=1).xs(2, level="omitted").p_value)


def _means(cell, data, weights):
    """The true mean probabilities under each treatment, and their mean slope in `x`."""

    def mean(**at):
        return np.average(cell.averaged(data.assign(**at)), axis=0, weights=weights)

    slope = (mean(x=data.x + 1e-4) - mean(x=data.x - 1e-4)) / 2e-4
    return {"no": mean(t="no"), "yes": mean(t="yes"), "x": slope, "all": mean()}


@cache
def _population_means(cell):
    return _means(cell, population(cell), None)


def _margins(cell, fit, data):
    if cell.then == "imputations":
        return
    sampled = (cell.errors in CLUSTERS or cell.errors == "weights") and not cell.group_sd
    truth = _population_means(cell) if sampled else _means(cell, data, None)
    table = jo.predictions(fit, at={"t": ["no", "yes"]})
    true = [truth[row.t][row.level - 1] for row in table.itertuples()]
    yield misses("predictions", table, true, "t " + table.t + ", " + table.level.astype(str))
    table = jo.predictions(fit, by="f").query("f == 'c'")
    own = truth["all"] if sampled else cell.averaged(data[data.f == "c"]).mean(0)
    yield misses("predictions by", table, own[table.level - 1], table.level)
    table = jo.effects(fit)
    names = table.term + " " + table.contrast.str[0] + ", " + table.level.astype(str)
    effects = {"x": truth["x"], "t": truth["yes"] - truth["no"]}
    true = [
        effects.get(row.term, np.zeros(cell.levels))[row.level - 1] for row in table.itertuples()
    ]
    yield misses("effects", table, true, names)
    yield rejects(
        "effects", table.p_value.set_axis(names)[(table.term == "t").to_numpy()].head(1), "power"
    )
    yield rejects("effects", table.p_value.set_axis(names)[table.term.isin(NULL_TERMS).to_numpy()])
    table = jo.effects(fit, "t", compare="ratio")
    yield misses(
        "effects, ratio", table, (truth["yes"] / truth["no"])[table.level - 1], table.level
    )
    if cell.model in ("logit", "Firth", "random intercept") and not cell.then:
        table = jo.cutpoint_fits(fit).query("kind == 'coefficient'")
        yield misses(
            "cutpoint_fits",
            table,
            _true_parameters(cell, fit, table),
            table.level + ": " + table.term,
        )


def _no_signal(cell, fit, data):
    """A model in which nothing matters. With only a factor, its patterns repeat."""
    if cell.then or cell.model == "partial":
        return
    null = fit.update("y ~ z + f", **({"scale": "~ z + f"} if cell.model == "scales" else {}))
    statistics = null.glance()
    p_value = statistics.get("lr_p_value", statistics.get("wald_p_value"))
    yield rejects("model test", {"z and f": p_value})
    if cell.model == "stereotype":
        yield rejects("term_tests, no signal", jo.term_tests(null).p_value)
        table = null.tidy().query("kind == 'coefficient'")
        yield rejects("tidy, no signal", table.p_value.set_axis(table.term))
    elif cell.group_sd and "sandwich" not in cell.traits:
        shuffled = data.assign(cluster=data.cluster.sample(frac=1, random_state=0).to_numpy())
        yield rejects("variance test", {"none": fit.update(data=shuffled).glance().sd_lr_p_value})
        yield rejects("variance test", {"groups": fit.glance().sd_lr_p_value}, "power")
    elif cell.model == "logit":
        coarse = fit.update(data=data.assign(k=np.arange(len(data)) % 4), formula="y ~ f + k")
        tests = jo.goodness_of_fit(coarse).p_value
        yield rejects("goodness_of_fit", tests[tests.index.isin(["pearson", "deviance"])])


def _tables(cell, fit, data):
    if cell.model != "logit" or cell.then or cell.errors == "robust":
        return
    design = cell.options.get("design") or {
        "model": None,
        "weights": jo.SurveyDesign(weights="w"),
    }.get(cell.errors, jo.SurveyDesign(psu="cluster"))
    table = jo.table_one(data, "y", ["z", "f", "t"], design)
    shown = table.p[table.p != ""].set_axis(table.Variable[table.p != ""])
    p_values = shown.replace("<0.001", "0").astype(float) + 1e-9
    yield rejects("table_one", p_values.drop("t", errors="ignore"))
    yield rejects("table_one", p_values[p_values.index == "t"], "power")
    table = jo.frequencies(data, "y", "f", design).query("f != 'a' and level < level.max()")
    yield misses(
        "frequencies", table, np.ones(len(table)), table.f + ", " + table.level.astype(str)
    )
