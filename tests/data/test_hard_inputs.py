"""Outcomes, predictors and formulas that break other tools."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from tests import datasets
from tests.checks import assert_same_fit

DATA, FORMULA = datasets.synthetic(), "y ~ x + z + f"
WORDS = ["Poor", "Fair", "Good", "Best"]
TEXT = DATA.assign(y=np.array(WORDS)[DATA.y - 1])
ROW = np.arange(len(DATA))


@pytest.fixture(scope="module")
def plain():
    return jo.ordinal(FORMULA, DATA)


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        (FORMULA, TEXT, {}, "no order.*'Best', 'Fair', 'Good', 'Poor'"),
        (FORMULA, TEXT.astype({"y": "category"}), {}, "no order"),
        (FORMULA, TEXT, {"levels": WORDS[:3]}, rf"'Best' \({(DATA.y == 4).sum()} rows\)"),
        (FORMULA, TEXT, {"levels": [*WORDS, "Poor"]}, "'Poor' twice"),
        (FORMULA, DATA, {"subset": "y == 2"}, "only the level 2"),
        *(
            (FORMULA, DATA.assign(y=DATA.y.mask(ROW < 5, code)), {}, "jo.recode.*levels=")
            for code in (7, 8, 9, 77, 99, -1, -9)
        ),
        ("y ~ I(x - x.mean())", DATA, {}, r"center\(\)"),
        ("y ~ I(x / np.std(x))", DATA, {}, r"center\(\)"),
        ("y ~ I(x > x.median())", DATA, {}, r"center\(\)"),
        (FORMULA, DATA.assign(x=DATA.x.mask(ROW == 3, np.inf)), {}, "x is infinite"),
        ("y ~ log(x)", DATA, {}, r"log\(x\) is infinite or undefined"),
        (FORMULA, DATA.assign(z=np.nan), {}, "No rows are left.*600 lack 'z'"),
        (FORMULA, DATA.head(0), {}, "no rows"),
        ("y ~ agee", DATA.assign(age=1), {}, "'agee'.*Did you mean 'age'"),
        ("y ~ log(Agee)", DATA.assign(age=1), {}, "Did you mean 'age'"),
        (
            FORMULA,
            DATA.assign(x=DATA.x.round(2).astype(str).mask(ROW < 2, "n/a").mask(ROW == 9, "1,234")),
            {},
            "'x' holds numbers as text.*'1,234', 'n/a'",
        ),
        ("y ~ id", DATA.assign(id=[f"p{k}" for k in ROW]), {}, "'id' has 600 levels.*identifier"),
        (FORMULA, DATA.assign(f=DATA.f.mask(ROW == 0, "A ")), {}, "spelt two ways"),
        ("y ~ day", DATA.assign(day=pd.Timestamp("2020-01-01")), {}, "dates"),
        ("y ~ C(g):C(s):C(n):f:bs(x, df=9)", DATA, {}, "columns; the limit"),
        (FORMULA, DATA.assign(n=-DATA.n), {"freq_weights": "n"}, "negative"),
        (FORMULA, DATA.assign(w=-DATA.w), {"sampling_weights": "w"}, "negative"),
        (FORMULA, DATA, {"freq_weights": "w"}, "fractional.*sampling_weights"),
        (FORMULA, DATA, {"freq_weights": "n", "sampling_weights": "w"}, "not both"),
        (FORMULA, DATA, {"base": {"f": "d"}}, "'d' is not a level"),
        (FORMULA, DATA, {"base": {"x": 1}}, r"write C\(x\)"),
        (FORMULA, DATA, {"nonparallel": ["xx"]}, "'xx'.*Did you mean 'x'"),
        (FORMULA, DATA, {"link": "logistic"}, "link must be"),
        (FORMULA, DATA, {"subset": "f == a"}, "need quotes"),
        (FORMULA, DATA, {"subset": "x"}, "true or false"),
        (FORMULA, DATA, {"subset": [True, False]}, "2 values"),
        (FORMULA, DATA, {"device": "tpu"}, "no such device"),
        ("y ~ trend(f)", DATA, {}, "ordered factor"),
        ("y ~ x +", DATA, {}, "cannot be read"),
        ("x + z", DATA, {}, "one outcome"),
        ("y ~ y + x", DATA, {}, "also among the predictors"),
        ("y ~ x | g", DATA, {}, "random_intercept"),
        (FORMULA, pd.concat([DATA, DATA.x], axis=1), {}, "Several columns"),
        ("x ~ z", DATA, {"nonparallel": True}, "at most 100"),
    ],
)
def test_refusals(formula, data, options, message):
    with pytest.raises(jo.DataError, match=message):
        jo.ordinal(formula, data, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "w"}, "freq_weights.*sampling_weights"),
        ({"lvels": []}, "'levels'"),
        ({"reference": 1}, "jo.multinomial"),
    ],
)
def test_unknown_options(options, message):
    with pytest.raises(TypeError, match=message):
        jo.ordinal(FORMULA, DATA, **options)


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        (FORMULA, DATA.assign(y=np.array(["1", "2", "10", "11"])[DATA.y - 1]), {}),
        (FORMULA, TEXT, {"levels": WORDS}),
        (
            FORMULA,
            TEXT.assign(y=TEXT.y.mask(ROW % 2 == 0, TEXT.y.str.upper() + " ")),
            {"levels": WORDS},
        ),
        (FORMULA, DATA, {"levels": dict(enumerate(WORDS, 1))}),
        (FORMULA, DATA.assign(y=DATA.y.replace(4, 9)), {"levels": [1, 2, 3, 9]}),
        (FORMULA, DATA.assign(y=DATA.y.map({1: -2, 2: -1, 3: 1, 4: 2})), {}),
        ("y ~ 0 + x + z + f", DATA, {}),
        ("y ~ x + z + f - 1", DATA, {}),
        ("y ~ .", DATA[["y", "x", "z", "f"]], {}),
        (FORMULA, DATA.convert_dtypes(), {}),
        (FORMULA, DATA.convert_dtypes(dtype_backend="pyarrow"), {}),
        (FORMULA, DATA.astype(object), {}),
        (FORMULA, DATA.astype({"f": pd.CategoricalDtype(["none", *"abc"])}), {}),
        (FORMULA, DATA.set_axis([0] * len(DATA)), {}),
        (FORMULA, pl.from_pandas(DATA), {}),
        (FORMULA, pl.from_pandas(TEXT).cast({"y": pl.Enum(WORDS)}), {}),
        (FORMULA, pa.Table.from_pandas(DATA), {}),
        (
            "`my y` ~ I(`my x`) + I(z.z) + C(scale)",
            DATA.rename(columns={"y": "my y", "x": "my x", "z": "z.z", "f": "scale"}),
            {},
        ),
        (
            "y ~ x + z + b + c",
            DATA.assign(b=DATA.f == "b", c=(DATA.f == "c").astype("boolean")),
            {},
        ),
        (
            FORMULA,
            pd.concat([DATA.assign(n=1), DATA.assign(n=0, y=7, f="d")]),
            {"freq_weights": "n"},
        ),
    ],
)
def test_other_spellings_of_the_same_fit(plain, formula, data, options):
    assert_same_fit(jo.ordinal(formula, data, **options), plain)


def test_an_empty_level_is_left_out_and_noted():
    fit = jo.ordinal(FORMULA, TEXT, levels=["Awful", *WORDS], subset="y != 'Fair'")
    assert fit.levels == ["Poor", "Good", "Best"]
    assert "Left out, with no rows: Awful, Fair" in " ".join(str(fit).split())


def test_missing_values_drop_only_their_rows_and_are_counted():
    data = DATA.assign(x=DATA.x.mask(ROW < 3), f=DATA.f.mask(ROW == 10), n=DATA.n.mask(ROW == 20))
    formula = "y ~ center(x) + bs(z, df=4) + f"
    fit = jo.ordinal(formula, data, freq_weights="n")
    assert_same_fit(fit, jo.ordinal(formula, data.dropna(), freq_weights="n"))
    assert "missing x 3, f 1, n 1" in str(fit)
    assert fit.predict().isna().any(axis=1).tolist() == (~fit.used).tolist()


def test_subsets():
    wanted = (DATA.x > -1) & (DATA.f != "a")
    expected = jo.ordinal(FORMULA, DATA[wanted])
    for subset in (
        "x > -1 and f != 'a'",
        "keep",
        wanted,
        wanted[::-1],
        wanted.to_numpy(),
        wanted.tolist(),
    ):
        assert_same_fit(jo.ordinal(FORMULA, DATA.assign(keep=wanted), subset=subset), expected)
    assert jo.ordinal(FORMULA, DATA.assign(s=DATA.s.mask(ROW < 50)), subset="s != 9").nobs == 600


def test_a_number_with_few_values_is_pointed_out():
    assert "write C(s) for a factor" in " ".join(str(jo.ordinal("y ~ s", DATA)).split())
    with pytest.raises(jo.DataError, match="'s' runs from 0 to 4, and also holds 99"):
        jo.ordinal("y ~ s", DATA.assign(s=DATA.s.mask(ROW < 4, 99)))


@pytest.mark.parametrize(
    ("extra", "dropped"),
    [(" + I(x + 2 * z)", r"I\(x \+ 2 \* z\)"), (" + one", "'one'"), (" + noise", "'noise'")],
)
def test_aliased_columns_are_dropped_and_named(plain, extra, dropped):
    with pytest.warns(jo.FitWarning, match=dropped):
        assert_same_fit(
            jo.ordinal(FORMULA + extra, DATA.assign(one=7.5, noise=(DATA.x + 0.3) - DATA.x)), plain
        )


def test_an_empty_interaction_cell_is_dropped():
    with pytest.warns(jo.FitWarning, match=r"f\[T.c\]:C\(n\)\[T.3\]"):
        jo.ordinal("y ~ f * C(n)", DATA, subset="not (f == 'c' and n == 3)")


@pytest.mark.parametrize("model", [jo.ordinal, jo.multinomial, jo.stereotype, jo.adjacent_category])
def test_a_raw_year_and_its_square(model):
    data = DATA.assign(year=(1990 + DATA.g).astype("int16"))
    raw, centred = (
        model("y ~ x + year + I(year ** 2)", data),
        model("y ~ x + I(year - 2000) + I((year - 2000) ** 2)", data),
    )
    square = raw.tidy().term == "I(year ** 2)"
    assert_allclose(raw.loglik, centred.loglik, rtol=1e-11)
    assert_allclose(
        raw.tidy()[square][["estimate", "std_error"]],
        centred.tidy()[square][["estimate", "std_error"]],
        rtol=1e-4,
    )


@pytest.mark.filterwarnings("ignore:The scale's")
def test_a_raw_year_in_the_scale():
    data = DATA.assign(year=1990 + DATA.g)
    assert_allclose(
        jo.ordinal(FORMULA, data, scale="~ year").predict(),
        jo.ordinal(FORMULA, data, scale="~ g").predict(),
        atol=1e-8,
    )


def test_the_null_model():
    fit, shares = jo.ordinal("y ~ 1", DATA), DATA.y.value_counts(normalize=True).sort_index()
    assert_allclose(fit.predict(DATA.head(1)).iloc[0], shares)
    assert_allclose(fit.loglik, fit.glance().null_loglik)


def test_predictions_use_the_coding_of_the_fit():
    def halved(x):
        return x / 2

    fit = jo.ordinal(
        "y ~ bs(x, df=4) + C(s) + scale(z) + halved(g) + f",
        DATA,
        offset="w",
        base={"f": "c", "s": 2},
    )
    one = DATA.iloc[[17]]
    assert {"f[T.a]", "C(s)[T.0]"} <= set(fit.params.index)
    assert_allclose(fit.predict(one), fit.predict().loc[[17]])
    assert_allclose(
        fit.predict(one.astype({"s": float}).assign(w=one.w + 1), "linear"),
        fit.predict(one, "linear") + 1,
    )
    assert_allclose(
        fit.predict(one, "cumulative").iloc[0, :3],
        1 / (1 + np.exp(fit.predict(one, "linear").item() - fit.params.iloc[-3:])),
    )
    assert fit.predict(one, "level").item() == fit.predict(one).idxmax(axis=1).item()
    assert fit.predict(one.assign(x=np.nan)).isna().all(axis=None)
    with pytest.raises(jo.DataError, match="'d', which the fit never saw"):
        fit.predict(one.assign(f="d"))


def test_trend_scores_an_ordered_factor():
    data = DATA.assign(
        f=pd.Categorical(DATA.f, ["c", "a", "b"], ordered=True),
        score=DATA.f.map({"c": 1, "a": 2, "b": 3}),
    )
    assert_same_fit(jo.ordinal("y ~ trend(f)", data), jo.ordinal("y ~ score", data))


def test_a_fit_is_not_changed_by_later_edits(plain):
    data = DATA.copy()
    fit = jo.ordinal(FORMULA, data)
    data.loc[:, "x"] = 0.0
    params = fit.params
    params.iloc[0] = 9
    assert_same_fit(fit.update(". ~ . + w").update(". ~ . - w"), plain)
    assert_same_fit(fit, plain)


def test_recode():
    data = pd.DataFrame({"h": [1, 2, 5, 7, 4.0], "t": ["1", "x", "3", "3", "2"]})
    new = jo.recode(
        data, missing={"h": [7, 9], "t": "x"}, values={"h": {"Poor": [4, 5], "Good": [1, 2, 3]}}
    )
    assert new.h.cat.codes.tolist() == [1, 1, 0, -1, 0]
    assert new.h.cat.ordered
    assert new.t.sum() == 9
    assert data.h[3] == 7
    with pytest.raises(jo.DataError, match="holds 7, which no new level takes"):
        jo.recode(data, values={"h": {"Poor": [4, 5], "Good": [1, 2, 3]}})


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_subsets_arithmetic_does_not_wrap_around(dtype):
    data = DATA.astype({"g": dtype})
    fit = jo.ordinal("y ~ x", data, subset="abs(g - 15) * 20 < 150")
    assert fit.nobs == DATA.g.between(8, 22).sum()


def test_a_predictor_called_intercept_is_a_slope():
    fit = jo.ordinal("y ~ Intercept", DATA.rename(columns={"x": "Intercept"}))
    assert fit.tidy().kind[0] == "coefficient"
    assert_allclose(
        jo.term_tests(fit).statistic, jo.term_tests(jo.ordinal("y ~ x", DATA)).statistic
    )
