"""Small, sparse and outlying data through every function and command: `python -m tests.sweep`.

Each must end in an answer or in one of jaxord's own errors, and any NaN must be explained.
"""

import argparse
import io
import multiprocessing
import os
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxord as jo
from jaxord.cli import app

RUN = 40
OWN_ERRORS = (jo.DataError, jo.ConvergenceError)
FORMULAS = ["x + f", "x", "f", "x * f", "x + z + f", "f + h", "f * h", "bs(x, df=3) + f", "1"]
MODELS = [
    *[("ordinal", {})] * 3,
    ("ordinal", {"nonparallel": True}),
    ("ordinal", {"nonparallel": "auto"}),
    ("multinomial", {}),
    ("continuation_ratio", {"against": "lower"}),
    ("adjacent_category", {}),
    ("stereotype", {}),
    ("ordinal", {"link": "cloglog"}),
    ("ordinal", {"scale": "~ h"}),
    ("ordinal", {"penalty": "firth"}),
    ("ordinal", {"random_intercept": "g"}),
]
ERRORS = [
    *[{}] * 3,
    {"freq_weights": "n"},
    {"robust": True},
    {"cluster": "g"},
    {"sampling_weights": "w"},
    {"design": jo.SurveyDesign(weights="w", strata="s", psu="g")},
]


def draw(rng, levels):
    rows = int(rng.choice([8, 15, 30, 60, 120]))
    x = rng.normal(size=rows) if rng.random() < 0.6 else rng.lognormal(0, 1.5, rows).round()
    f = rng.choice(list("abc"), rows, p=rng.dirichlet([1.5, 1, 0.7]))
    latent = (
        rng.choice([0, 1, 4]) * np.tanh(x)
        + rng.choice([0, 1, 6]) * (f == "b")
        + rng.logistic(size=rows)
    )
    y = np.digitize(latent, np.quantile(latent, rng.dirichlet(np.ones(levels)).cumsum()[:-1]))
    if rng.random() < 0.3:
        x[rng.integers(rows)] = rng.choice([1000, -1e5, 1e11])
    columns = {
        "y": y,
        "x": x,
        "z": rng.normal(size=rows),
        "f": f,
        "h": rng.choice(["no", "yes"], rows),
    }
    g = rng.permutation(rows) % rng.choice([4, 8])
    return pd.DataFrame(columns).assign(
        g=g, s=g % 2, w=rng.lognormal(0, 1.5, rows), n=rng.choice([1, 1, 2, 500], rows)
    )


def _saved(fit):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "model.json"))
        return str(jo.load(Path(folder, "model.json")))


def _bootstrapped(fit):
    resampled = jo.bootstrap(fit, 16, seed=1)
    str(resampled)
    jo.predictions(resampled, interval="bca")
    return resampled.tidy()


def _pooled(fit, data):
    pooled = jo.pool([fit, fit.update(data=data.assign(z=data.z[::-1].to_numpy()))])
    str(pooled)
    return jo.term_tests(pooled)


def _likelihood(fit):
    with jax.enable_x64(True):
        value = jax.jit(jo.likelihood(fit))(fit.estimate.params)
    if np.isfinite(fit.params).all() and fit.estimate.has_likelihood:
        np.testing.assert_allclose(value, fit.loglik, rtol=1e-6, atol=1e-6)


def _null(fit):
    plain = {"nonparallel": None} if fit.estimate.model.spec.nonparallel else {}
    return fit.update("y ~ 1", **plain)


def functions(data, options):
    plain = (
        "brant parallel_tests cutpoint_fits term_tests merge_tests iia_tests goodness_of_fit "
        "observed_expected residuals influence predictions effects group_effects table explain"
    )
    design = {"design": options["design"]} if "design" in options else {}
    errors = {name: options[name] for name in options if any(name in one for one in ERRORS)}
    return {name: getattr(jo, name) for name in plain.split()} | {
        "print": str,
        "tidy": jo.Fit.tidy,
        "glance": jo.Fit.glance,
        "profile": partial(jo.Fit.tidy, interval="profile"),
        "predict": lambda fit: fit.predict(data),
        "by": partial(jo.predictions, by="h", difference=True),
        "ratio": partial(jo.effects, compare="ratio"),
        "wald": partial(jo.term_tests, test="wald"),
        "wald_test": lambda fit: jo.wald_test(
            fit, [f"`{one}` = 0" for one in fit.params.index[:2]]
        ),
        "function": lambda fit: jo.contrast(fit, lambda p: 2 ** p[fit.params.index[0]]),
        "contrast": lambda fit: jo.contrast(fit, f"2 * `{fit.params.index[0]}`"),
        "lr_test": lambda fit: jo.lr_test(fit, _null(fit)),
        "compare": lambda fit: jo.compare(fit, _null(fit)),
        "select_model": lambda fit: repr(jo.select_model(fit.formula, data, **errors)),
        "bootstrap": _bootstrapped,
        "pool": partial(_pooled, data=data),
        "save": _saved,
        "table_one": lambda fit: jo.table_one(data, "y", ["x", "f"], **design),
        "frequencies": lambda fit: jo.frequencies(data, "y", "f", **design),
        "simulate": partial(jo.simulate, seed=1),
    }


def slow_functions(data, formula, model):
    def plot(name, *arguments):
        return lambda fit: getattr(jo.plot, name)(fit, *arguments, ax=Figure().subplots())

    def command(name, *more):
        def run(fit):
            with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
                data.to_csv(path := Path(folder, "data.csv"), index=False)
                flags = ["--model", model, *(["--against", "lower"] if "ratio" in model else [])]
                output = ["-o", str(Path(folder, "report.html"))] if name == "report" else []
                app([name, str(path), formula, *flags, *output, *more], standalone_mode=False)

        return run

    def report(fit):
        with tempfile.TemporaryDirectory() as folder:
            jo.report(fit, Path(folder, "report.html"))

    return {
        **{f"plot.{name}": plot(name) for name in ("residuals", "influence")},
        **{f"plot.{name}": plot(name, "x") for name in ("empirical_logits", "stacked_bars")},
        "binary_fits": jo.binary_fits,
        "likelihood": _likelihood,
        "power": lambda fit: jo.power(fit, 60, runs=4, seed=1),
        "simulation_study": lambda fit: jo.simulation_study(fit, runs=4, seed=1).filter(like="rej"),
        "report": report,  # with the other plots
        "jaxord fit": command("fit"),
        "jaxord fit --json": command("fit", "--json"),
        "jaxord report": command("report"),
    }


def _unexplained(result, fit, warned):
    """The columns that hold NaN although no note or warning says why."""
    if (
        not isinstance(result, pd.DataFrame)
        or warned
        or result.attrs.get("notes")
        or fit.estimate.notes
    ):
        return []
    if "method" in result:
        result = result[~result.method.str.startswith("none:")]
    if "kind" in result:
        result = result[result.kind != "sd"]
    watched = {"estimate", "std_error", "p_value", "conf_low", "conf_high", "cooks_distance", "aic"}
    return [
        name
        for name in result
        if (name in watched or name in fit.levels) and result[name].isna().any()
    ]


def faults(seed, models=MODELS, levels=(2, 3, 4, 6), slow_every=20):
    """What went wrong with this seed's data, and how many calls were answered and refused."""
    rng = np.random.default_rng(seed)
    # Seeds in a run share a model and its levels, and so their compiled code.
    kind, count = divmod(seed // RUN, len(levels))
    model, options = models[kind % len(models)]
    data, formula = draw(rng, levels[count]), f"y ~ {rng.choice(FORMULAS)}"
    options = options | ERRORS[rng.integers(len(ERRORS))]
    wrong, counts = [], Counter()

    def attempt(name, work, fit=None):
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("error")
            warnings.simplefilter("always", jo.FitWarning)
            try:
                result = work()
            except OWN_ERRORS:
                counts["refused"] += 1
                return None
            except Exception:
                wrong.append((seed, name, traceback.format_exc(limit=-2)))
                return None
        counts["answered"] += 1
        if fit is not None and (columns := _unexplained(result, fit, warned)):
            wrong.append(
                (seed, name, f"unexplained NaN in {columns}: {model}, {formula}, {options}")
            )
        return result

    fit = attempt(model, lambda: getattr(jo, model)(formula, data, **options))
    work = functions(data, options) | (
        slow_functions(data, formula, model) if seed % slow_every == 0 else {}
    )
    for name, function in work.items() if fit is not None else ():
        attempt(name, partial(function, fit), fit)
    return wrong, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2080)
    parser.add_argument("--first", type=int, default=0)
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    total, failed = Counter(), 0
    with multiprocessing.get_context("spawn").Pool() as pool:
        for wrong, counts in pool.imap_unordered(
            faults, range(given.first, given.first + given.count), RUN
        ):
            total, failed = total + counts, failed + len(wrong)
            for seed, name, text in wrong:
                print(f"Seed {seed}, {name}: {text}", flush=True)
    print(f"{total['answered']:,} answers, {total['refused']:,} refusals and {failed} faults.")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
