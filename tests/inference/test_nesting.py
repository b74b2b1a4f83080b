"""`lr_test` accepts a special case however it is written, and nothing else."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxord as jo

RNG = np.random.default_rng(1)
DATA = pd.DataFrame(
    {"x": RNG.normal(size=800), "z": RNG.normal(size=800), "g": RNG.choice(list("abc"), 800)}
).assign(
    y=lambda d: np.digitize(0.9 * d.x + 0.1 * d.z + RNG.logistic(size=800), [-1, 0, 1]),
    first=lambda d: d.g == "a",
    high=lambda d: 1 * (d.y > 1),
    cluster=np.arange(800) % 40,
)


def fitted(model, formula, options=None):
    return getattr(jo, model)(formula, DATA, **options or {})


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [
        (("ordinal", "y ~ z", {"offset": "x"}), ("ordinal", "y ~ z + x"), 1),
        (("ordinal", "y ~ x"), ("ordinal", "y ~ x + z", {"offset": "x"}), 1),
        (("ordinal", "y ~ x", {"levels": [3, 2, 1, 0]}), ("ordinal", "y ~ x + z"), 1),
        (("multinomial", "y ~ x", {"levels": [3, 1, 2, 0]}), ("multinomial", "y ~ x + z"), 3),
        (("ordinal", "high ~ x"), ("multinomial", "high ~ x + z"), 1),
        (("ordinal", "y ~ 1", {"link": "probit"}), ("multinomial", "y ~ z"), 3),
        (("ordinal", "y ~ g"), ("multinomial", "y ~ g"), 4),
        (("stereotype", "y ~ x + first"), ("stereotype", "y ~ x + g"), 1),
        (("ordinal", "y ~ x", {"scale": "~ first"}), ("ordinal", "y ~ x", {"scale": "~ g"}), 1),
        (
            ("continuation_ratio", "y ~ x", {"link": "cloglog", "against": "higher"}),
            ("ordinal", "y ~ x + z", {"link": "cloglog"}),
            1,
        ),
    ],
)
def test_a_special_case_is_accepted_however_it_is_written(small, large, df):
    small, large = fitted(*small), fitted(*large)
    test = jo.lr_test(small, large).iloc[0]
    statistic = small.glance().deviance - large.glance().deviance
    assert (test.statistic, test["df"]) == (pytest.approx(statistic), df)
    assert test.p_value == pytest.approx(stats.chi2.sf(statistic, df))


def test_the_constraints_do_not_depend_on_the_spelling():
    large = fitted("ordinal", "y ~ x + z", {"cluster": "cluster"})
    usual = jo.lr_test(large.update("y ~ x"), large)
    reversed_ = jo.lr_test(large.update("y ~ I(2 * x)", levels=[3, 2, 1, 0]), large)
    assert reversed_.p_value.iloc[0] == pytest.approx(usual.p_value.iloc[0], 1e-5)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (("ordinal", "y ~ x", {"levels": [1, 0, 2, 3]}), ("ordinal", "y ~ x + z")),
        (("ordinal", "y ~ z", {"offset": "x"}), ("ordinal", "y ~ z + g")),
        (("stereotype", "y ~ x + z"), ("adjacent_category", "y ~ x + z + g + first:x")),
        (("ordinal", "y ~ x", {"scale": "~ z"}), ("ordinal", "y ~ x + z", {"nonparallel": True})),
    ],
)
def test_what_only_comes_close_is_refused(small, large):
    with pytest.raises(jo.DataError, match="not nested"):
        jo.lr_test(fitted(*small), fitted(*large))


def test_one_changed_value_among_many_rows_is_seen():
    many = pd.concat([DATA] * 30, ignore_index=True)
    changed = many.assign(x=many.x.mask(many.index == 7, 5))
    with pytest.raises(jo.DataError, match="not nested"):
        jo.lr_test(jo.ordinal("y ~ x", changed), jo.ordinal("y ~ x + z", many))


def test_no_predictors_against_the_stereotype_model_is_its_own_test():
    large = fitted("stereotype", "y ~ z + g")
    test = jo.lr_test(fitted("multinomial", "y ~ 1"), large).iloc[0]
    assert (test.p_value, test.method) == (pytest.approx(large.glance().lr_p_value), "largest root")
