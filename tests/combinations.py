"""Every model against every option and function: `python -m tests.combinations` prints the tables.

A pair works, or is refused with a message that names what was asked for. Anything else raises.
"""

import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.dataset
from matplotlib.figure import Figure

import jaxord as jo
from tests import expectations
from tests.models.test_contract import data as contract_data
from tests.row_models import ZERO_INFLATED

FORMULA = "y ~ x + z + f"


@cache
def rows():
    return contract_data().assign(
        v=lambda data: data.v.round(3), many=lambda data: (data.y + data.w).round(2)
    )


@cache
def cases():
    """Long data on three options, in which `z` and the design's columns describe the chooser."""
    rng = np.random.default_rng(0)
    long = (
        rows()
        .head(300)
        .reset_index(names="case")
        .merge(pd.DataFrame({"option": list("abc")}), how="cross")
    )
    long[["x", "v"]], long["f"] = rng.normal(size=(900, 2)), rng.choice(list("abc"), 900)
    utility = long.x * rng.normal(1, 1, 300)[long.case] + rng.gumbel(size=900)
    return long.assign(y=utility == utility.groupby(long.case).transform("max"))


def _choice(**own):
    return lambda **options: jo.choice(
        "y ~ x + f",
        cases(),
        **{"case": "case", "alternative": "option", "individual": "~ z", **own, **options},
    )


def _of_rows(model, **own):
    return lambda **options: model(FORMULA, rows(), **(own | options))


MODELS = {
    "ordinal": _of_rows(jo.ordinal),
    "adjacent": _of_rows(jo.adjacent_category),
    "continuation": _of_rows(jo.continuation_ratio, against="higher"),
    "stereotype": _of_rows(jo.stereotype),
    "multinomial": _of_rows(jo.multinomial),
    "your own": _of_rows(partial(jo.fit, ZERO_INFLATED), formulas={"active": "~ v"}),
    "conditional": _choice(),
    "nested": _choice(nests={"one": ["a"], "two": ["b", "c"]}),
    "mixed": _choice(random={"x": "normal"}, draws=32),
}
OPTIONS = {
    "levels": None,
    "base": {"f": "b"},
    "subset": "s > 0",
    "freq_weights": "n",
    "sampling_weights": "w",
    "design": jo.SurveyDesign(weights="w", strata="s", psu="g"),
    "cluster": "g",
    "robust": True,
    "offset": "v",
    "penalty": "firth",
    "random_intercept": "g",
    "link": "cloglog",
    "nonparallel": ["f"],
    "scale": "~ z",
    "thresholds": "equidistant",
    "reference": None,
}


def _loaded():
    with tempfile.TemporaryDirectory() as folder:
        fitted("ordinal").save(Path(folder, "model.json"))
        return jo.load(Path(folder, "model.json"))


FITS = MODELS | {
    "partial": partial(MODELS["ordinal"], nonparallel=["f"]),
    "scale": partial(MODELS["ordinal"], scale="~ z"),
    "Firth": partial(MODELS["ordinal"], penalty="firth"),
    "random intercept": partial(MODELS["ordinal"], random_intercept="g"),
    "many levels": lambda: jo.ordinal("many ~ x + z + f", rows()),
    "design": partial(MODELS["ordinal"], design=OPTIONS["design"]),
    "streamed": lambda: jo.ordinal(
        FORMULA, pyarrow.dataset.dataset(pyarrow.Table.from_pandas(rows()))
    ),
    "bootstrapped": lambda: jo.bootstrap(fitted("ordinal"), 70, seed=1),
    "pooled": lambda: jo.pool(
        [fitted("ordinal"), fitted("ordinal").update(data=rows().assign(x=rows().x + rows().v / 9))]
    ),
    "loaded": _loaded,
}


def _smaller(function):
    def compare(fit):
        rowless = fit.estimate.optimum is None
        return function(
            fit,
            (fitted("ordinal") if rowless else fit).update(
                ". ~ . - x", **{"random": None, "draws": None} if "sd(x)" in fit.params else {}
            ),
        )

    return compare


def _plot(name, *arguments):
    return lambda fit: getattr(jo.plot, name)(fit, *arguments, ax=Figure().subplots())


def _report(fit):
    with tempfile.TemporaryDirectory() as folder:
        jo.report(fit, Path(folder, "report.html"))
        return Path(folder, "report.html").read_text("utf-8")


def _likelihood(fit):
    with jax.enable_x64(True):
        return float(jo.likelihood(fit)(fit.params.to_numpy()))


def _with_data(function):
    return lambda fit: function(fit, cases() if fit.estimate.model.spec.has_cases else rows())


_PLAIN = (
    "brant parallel_tests cutpoint_fits binary_fits term_tests merge_tests iia_tests "
    "goodness_of_fit observed_expected residuals influence predictions effects shares "
    "group_effects table explain"
)
FUNCTIONS = {
    "glance": lambda fit: fit.glance().dropna(),
    "exponentiate": lambda fit: fit.tidy(exponentiate=True),
    "profile": lambda fit: fit.tidy(interval="profile"),
    "predict": _with_data(jo.Fit.predict),
    **{name: getattr(jo, name) for name in _PLAIN.split()},
    "lr_test": _smaller(jo.lr_test),
    "compare": _smaller(jo.compare),
    "wald_test": lambda fit: jo.wald_test(fit, f"`{fit.params.index[1]}` = 0"),
    "contrast": lambda fit: jo.contrast(fit, f"2 * `{fit.params.index[1]}`"),
    "contrast, of a function": lambda fit: jo.contrast(fit, lambda p: 2 * p[fit.params.index[1]]),
    "elasticities": lambda fit: jo.elasticities(fit, "x"),
    "willingness_to_pay": lambda fit: jo.willingness_to_pay(fit, "x"),
    "bootstrap": lambda fit: (
        jo.bootstrap(fit, 6, seed=1).tidy(interval="bca").query("kind != 'threshold'")
    ),
    "scan": lambda fit: jo.scan(fit, ["n" if fit.estimate.model.spec.is_users else "v"]),
    "likelihood": _likelihood,
    "simulate": lambda fit: jo.simulate(fit, 50, seed=1),
    "simulation_study": lambda fit: jo.simulation_study(fit, runs=4, seed=1),
    "sample_size": lambda fit: jo.sample_size(fit, "x", runs=4, seed=1),
    "power": lambda fit: jo.power(fit, 1500, runs=4, seed=1),
    **{
        f"plot.{name}": _plot(name, "z")
        for name in ("probabilities", "empirical_logits", "stacked_bars")
    },
    **{
        f"plot.{name}": _plot(name)
        for name in ("forest", "cutpoints", "observed_predicted", "residuals", "influence")
    },
    "report": _report,
}


@cache
def fitted(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jo.FitWarning)
        return FITS[name]()


def _attempt(work, name):
    """The result, or None after a refusal that names what was asked for."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", jo.FitWarning)
            return work()
    except (jo.DataError, jo.ConvergenceError, TypeError) as error:
        assert name.removeprefix("plot.") in str(error), (name, error)
        return None


def option_works(model, option):
    plain = fitted(model)
    value = {"levels": plain.levels[::-1], "reference": plain.levels[1]}.get(
        option, OPTIONS[option]
    )
    if (
        option == "levels" and model == "your own"
    ):  # reversed, its extra zeros would be at the wrong end
        value = {level: f"level {level}" for level in plain.levels}
    fit = _attempt(lambda: MODELS[model](**{option: value}), option)
    if fit is not None:
        assert np.isfinite(fit.tidy().std_error).all()
        assert not (fit.params.equals(plain.params) and fit.vcov.equals(plain.vcov)), (
            f"{option} is ignored"
        )
    return fit is not None


def function_works(model, function):
    fit = fitted(model)
    result = _attempt(lambda: FUNCTIONS[function](fit), function)
    if isinstance(result, pd.DataFrame):
        # The quantiles of a few replicates may all lie to one side.
        expectations.in_every_table(result, holds_estimate=function != "bootstrap")
    if result is not None and function in expectations.CHECKS:
        data = cases() if fit.estimate.model.spec.has_cases else rows()
        with warnings.catch_warnings(action="ignore", category=jo.FitWarning):
            expectations.CHECKS[function](result, fit, data)
    return result is not None


def _table(works, models, items):
    cells = {model: ["✓" if works(model, item) else "–" for item in items] for model in models}
    return pd.DataFrame(cells, [f"`{item}`" for item in items]).to_markdown()


if __name__ == "__main__":
    others = [name for name in FITS if name not in MODELS]
    print(
        _table(option_works, MODELS, OPTIONS),
        _table(function_works, MODELS, FUNCTIONS),
        _table(function_works, others, FUNCTIONS),
        sep="\n\n",
    )
