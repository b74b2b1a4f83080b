"""Draw outcomes from a fitted or an assumed model, and study how analyses of them behave."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.api.call import Call
from jaxord.api.fit import Fit
from jaxord.api.options import OWN_OPTIONS
from jaxord.data.screening import complete_rows
from jaxord.data.source import Source, listed, nearest
from jaxord.errors import DataError
from jaxord.estimation.covariance import Known
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.fitting import pose_frame
from jaxord.estimation.matrices import matrix_of, refuse_too_large
from jaxord.estimation.problem import Problem
from jaxord.families.protocol import Family
from jaxord.inference import simulation
from jaxord.inference.bootstrap import checked_count, defined_probabilities, settled_seed
from jaxord.inference.cutpoints import require_cumulative
from jaxord.inference.departures import parallel_terms
from jaxord.inference.draws import draw_outcomes
from jaxord.inference.results import noted

_REFERENCE_ROWS = 20_000
_SAMPLING = (
    "freq_weights",
    "sampling_weights",
    "design",
    "subset",
    "cluster",
    "robust",
    "random_intercept",
)


@dataclass(frozen=True, eq=False)
class Truth:
    """A model with stated parameters, and how its predictors are distributed. See `assume`."""

    estimate: Estimate
    predictors: Mapping[str, Any]
    _call: Call

    def __repr__(self) -> str:
        model = self.estimate.model
        values = ", ".join(
            f"{label} = {value:.4g}"
            for label, value in zip(model.layout.labels, self.estimate.params, strict=True)
        )
        return f"Assumed {model.family.name}: {model.formula}\n{values}"


def _model_of(model: Callable[..., Fit] | Family) -> tuple[str, Family | None]:
    if isinstance(model, Family):
        return "fit", model
    name = getattr(model, "__name__", None)
    if name not in OWN_OPTIONS or name in ("fit", "choice"):
        raise DataError(
            f"model must be a model of rows such as jo.ordinal, or a jo.Family; got {model!r}."
        )
    return name, None


def _draw_predictors(predictors: Mapping[str, Any], n: int, seed: int) -> pd.DataFrame:
    """Each column is stratified, so that the one design matrix of a study is a typical one."""
    rng, columns = np.random.default_rng([seed, 1]), {}
    for name, given in predictors.items():
        uniform = (rng.permutation(n) + 0.5) / n
        if hasattr(given, "ppf"):
            columns[name] = given.ppf(uniform)
        elif callable(given):
            columns[name] = given(rng, n)
        elif isinstance(given, str) or not np.iterable(given):
            raise DataError(
                f"The predictor {name!r} needs a list of values, a dict of their shares, a SciPy distribution, or a function (rng, n)."
            )
        else:
            shares = np.array(
                list(given.values()) if isinstance(given, Mapping) else [1] * len(given), float
            )
            values = pd.Series(list(given))
            values = (
                values.astype(pd.CategoricalDtype(values.unique()))
                if values.dtype.kind not in "biuf"
                else values
            )
            columns[name] = values.array[np.searchsorted(shares.cumsum() / shares.sum(), uniform)]
    return pd.DataFrame(columns, pd.RangeIndex(n))


def _with_placeholder(frame: pd.DataFrame, outcome: str, levels: Sequence[Any]) -> Source:
    codes = np.arange(len(frame)) % len(levels)
    return Source(
        frame.assign(**{outcome: pd.Categorical.from_codes(codes, list(levels), ordered=True)})
    )


def _refuse_sampling(options: Mapping[str, Any]) -> None:
    for name in _SAMPLING:
        if options.get(name) is not None and options.get(name) is not False:
            raise DataError(
                f"{name}= is not available in a simulation, whose rows are independent and unweighted."
            )


def assume(
    model: Callable[..., Fit] | Family,
    formula: str,
    *,
    predictors: Mapping[str, Any],
    params: Mapping[str, float],
    levels: Sequence[Any] | Mapping[Any, float],
    **options: Any,
) -> Truth:
    """A model with stated parameters, to simulate from without pilot data.

    Args:
        model: Such as `jo.ordinal`, or a `jo.Family`.
        formula: Such as `"y ~ treated + age"`.
        predictors: For each, a list of equally common values, a dict of values' shares, a frozen
            SciPy distribution, or a function `(rng, n)`. They are drawn independently.
        params: The parameters, by their labels in `fit.params`.
        levels: The outcome's levels; or a dict of their shares where every column is zero, which
            then gives the thresholds or intercepts.
        **options: The model's own options, such as `link`.
    """
    _refuse_sampling(options)
    outcome, (name, family) = formula.split("~")[0].strip(" `"), _model_of(model)
    source = _with_placeholder(
        _draw_predictors(predictors, _REFERENCE_ROWS, 0), outcome, list(levels)
    )
    call = Call(name, formula, source, options, family)
    problem, _ = call.pose()
    layout, stated = problem.model.layout, isinstance(levels, Mapping)
    shares = (
        np.array(list(levels.values()), float) if isinstance(levels, Mapping) else problem.shares
    )
    if not (shares > 0).all():
        raise DataError("Every level's share must be positive.")
    if strays := [label for label in params if label not in layout.labels]:
        raise DataError(
            f"params names {strays[0]!r}; the model has {listed(layout.labels, 30)}.{nearest(strays[0], layout.labels)}"
        )
    implied = ("threshold", "intercept") if stated else ()
    if unstated := [
        p.label for p in layout.parameters if p.label not in params and p.kind not in implied
    ]:
        raise DataError(
            f"params must also give {listed(unstated, 30)}. Thresholds may come from levels={{level: share}} instead."
        )
    values = np.array(
        [
            params.get(label, start)
            for label, start in zip(
                layout.labels, layout.cold_start(shares / shares.sum()), strict=True
            )
        ],
        float,
    )
    nothing = np.zeros(len(values), int)
    found = Estimate(
        problem.model,
        problem.sample.census,
        values,
        nothing,
        Known(np.diag(nothing)),
        "assumed",
        None,
        np.nan,
        0,
        0.0,
        "",
    )
    return Truth(found, predictors, replace(call, context=problem.sample.request.context))


def _population(
    source: Fit | Truth, n: int | None, data: Any, seed: int, purpose: str
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows of one simulated data set, and each one's probabilities."""
    found = source.estimate
    found.require_rows_as_units(purpose)
    if n is not None and (not isinstance(n, int | np.integer) or n < 1):
        raise DataError(f"n must be a positive whole number; got {n!r}.")
    refuse_too_large(
        16 * (n or found.census.nobs) * (len(found.model.coding.columns) + len(found.model.levels)),
        "The simulated data",
        "Use a smaller n.",
    )
    weights = None
    if data is not None:
        given = Source(data)
        frame = given.frame(given.columns)[
            complete_rows(given.frame(list(found.model.coding.variables)))
        ]
    elif isinstance(source, Truth):
        if n is None:
            raise DataError(f"{purpose} from assumed parameters needs n= or data=.")
        frame, n = _draw_predictors(source.predictors, n, seed), None
    else:
        sample = found.rows(f"{purpose} without data=").problem.sample
        frame, weights = sample.in_memory(purpose)[sample.request.predictors], sample.weights
        if n is None and sample.request.freq_weights:
            frame = frame.iloc[np.arange(len(frame)).repeat(weights.astype(int))].reset_index(
                drop=True
            )
    if n is not None:  # systematic sampling, so that each row appears in proportion to its weight
        rng = np.random.default_rng([seed, 1])
        order = rng.permutation(len(frame))
        below = np.cumsum(np.ones(len(frame)) if weights is None else weights[order])
        frame = frame.iloc[
            order[np.searchsorted(below, (np.arange(n) + rng.random()) / n * below[-1])]
        ].reset_index(drop=True)
    return frame, defined_probabilities(
        found, purpose, matrix_of(found.model.coding, frame, found.placement)
    )


def simulate(
    source: Fit | Truth, n: int | None = None, seed: int | None = None, data: Any = None
) -> pd.DataFrame:
    """One data set: predictors, and an outcome drawn from the model.

    Args:
        source: A fit, or a model from `jo.assume`.
        n: How many rows to draw. By default a fit's own rows are kept.
        seed: For the draws.
        data: Rows to use instead. Those with a missing predictor are left out.
    """
    found, seed = source.estimate, settled_seed(seed)
    frame, p = _population(source, n, data, seed, "simulate")
    outcome = pd.Categorical.from_codes(
        draw_outcomes(p, seed, range(1))[0], list(found.model.levels), found.census.ordered
    )
    return frame.assign(**{found.census.outcome: outcome})


def _analysis(
    source: Fit | Truth, frame: pd.DataFrame, changes: dict[str, Any]
) -> tuple[Problem, np.ndarray | None]:
    """The problem that each run solves, and the true free parameters if it is the true model."""
    found, call = source.estimate, source._call
    if not changes:
        y = np.arange(len(frame), dtype=np.int32) % len(found.model.levels)
        return pose_frame(
            found.model, frame, y, found.placement
        ), None if found.diverging.any() else found.model.layout.free(found.params)
    if call is None:
        raise DataError(
            "Fitting another model in a simulation needs the original fit, not a loaded or pooled one."
        )
    _refuse_sampling(changes)
    if isinstance(changes.get("nonparallel"), str) and changes["nonparallel"] == "auto":
        raise DataError(
            'nonparallel="auto" is not available in a simulation, whose runs share one model.'
        )
    name, family = (
        _model_of(changes.pop("model")) if "model" in changes else (call.model, call.family)
    )
    kept = {
        key: value
        for key, value in call.options.items()
        if key in ("base", "offset", "penalty", "device", *OWN_OPTIONS[name])
    }
    kept |= {"nonparallel": list(found.model.spec.nonparallel)} if "nonparallel" in kept else {}
    outcome = found.census.outcome.replace("`", "")
    formula = f"`{outcome}` ~{changes.pop('formula', call.formula).split('~', 1)[-1]}"
    return Call(
        name,
        formula,
        _with_placeholder(frame, outcome, found.model.levels),
        kept | changes,
        family,
        call.context,
    ).pose()[0], None


def _runs(
    source: Fit | Truth,
    n: int | None,
    data: Any,
    runs: int,
    seed: int,
    terms: bool,
    brant: bool,
    changes: dict[str, Any],
) -> tuple[simulation.Runs, Problem]:
    frame, p = _population(source, n, data, seed, "A simulation study")
    if len(frame) < 2 * p.shape[1]:
        raise DataError(f"n = {len(frame)} is too few for {p.shape[1]} levels.")
    problem, start = _analysis(source, frame, dict(changes))
    if brant:
        analysed = replace(source.estimate, model=problem.model)
        require_cumulative(analysed, "brant=True")
        parallel_terms(analysed, "brant=True")
    start = (
        problem.model.layout.free(problem.model.layout.cold_start(p.mean(0)))
        if start is None
        else start
    )
    return simulation.run_study(
        problem, p, start, checked_count("runs", runs), seed, terms, brant
    ), problem


def _notes(source: Fit | Truth) -> list[str]:
    optimum = source.estimate.optimum
    return [
        "Each run is a simple random sample: the fit's weights, strata and clusters are not simulated."
    ] * bool(optimum and optimum.problem.sampling)


def simulation_study(
    source: Fit | Truth,
    n: int | None = None,
    runs: int = 1000,
    seed: int | None = None,
    *,
    data: Any = None,
    alpha: float = 0.05,
    brant: bool = False,
    **changes: Any,
) -> pd.DataFrame:
    """Bias, RMSE, coverage and rejection rates for each parameter, with Monte Carlo errors.

    The predictors are drawn once, and the outcome anew in every run.

    Args:
        source: A fit, or a model from `jo.assume`.
        n: The sample size. By default a fit's own rows are kept.
        runs: How many data sets to draw and fit.
        seed: For the draws.
        data: Rows of predictors to use instead.
        alpha: The tests' level; intervals have coverage 1 − alpha.
        brant: Add a row for the rejection rate of the Brant test.
        **changes: To fit something other than the true model: `model=`, `formula=` or options.
            A parameter that the true model lacks has no bias or coverage.
    """
    found, (results, problem) = (
        source.estimate,
        _runs(source, n, data, runs, settled_seed(seed), False, brant, changes),
    )
    true, used = found.model.spec, problem.model.spec
    alike = (true.name, true.link, true.against, true.reference) == (
        used.name,
        used.link,
        used.against,
        used.reference,
    )
    table = simulation.summarise(
        results,
        dict(zip(found.model.layout.labels, found.params, strict=True)) if alike else {},
        alpha,
    )
    return noted(table, table.attrs["notes"] + _notes(source))


def power(
    source: Fit | Truth,
    n: int | Sequence[int],
    runs: int = 1000,
    seed: int | None = None,
    *,
    alpha: float = 0.05,
    brant: bool = False,
    **changes: Any,
) -> pd.DataFrame:
    """The power of each term's Wald test at each sample size in `n`.

    Arguments are as for `simulation_study`. The result has `n`, `term`, `power`, `mc_error`, and
    the number of runs that `failed` to give an estimate; those count as not rejecting.
    """
    rows, seed = [], settled_seed(seed)
    for size in np.atleast_1d(n).tolist():
        for term, p_values in _runs(source, size, None, runs, seed, True, brant, changes)[
            0
        ].p_values.items():
            rows.append(
                (
                    size,
                    term,
                    *simulation.rejection_rate(np.nan_to_num(p_values, nan=1), alpha),
                    int(np.isnan(p_values).sum()),
                )
            )
    return noted(
        pd.DataFrame(rows, columns=["n", "term", "power", "mc_error", "failed"]), _notes(source)
    )
