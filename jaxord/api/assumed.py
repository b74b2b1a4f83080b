"""A model with stated parameters, to simulate from without pilot data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.api.call import Call
from jaxord.api.fit import Fit
from jaxord.api.front_doors import FRONT_DOORS
from jaxord.data.source import Source
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.uncertainty.covariance import FullCovariance
from jaxord.estimation.uncertainty.kinds import Uncertainty
from jaxord.messages import listed, nearest
from jaxord.models.base.family import Family
from jaxord.models.base.spec import Spec
from jaxord.models.user import UserModel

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


def model_of(model: Callable[..., Fit] | Family) -> tuple[type[Spec], Family | None]:
    if isinstance(model, Family):
        return UserModel, model
    spec = next((door.spec for door in FRONT_DOORS.values() if door.function is model), None)
    if spec is None or spec.is_users or spec.has_cases:
        raise DataError(
            f"model must be a model of rows such as jo.ordinal, or a jo.Family; got {model!r}."
        )
    return spec, None


def draw_predictors(predictors: Mapping[str, Any], n: int, seed: int) -> pd.DataFrame:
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
                f"The predictor {name!r} needs a list of values, a dict of their shares, a SciPy "
                "distribution, or a function (rng, n)."
            )
        else:
            stated = given if isinstance(given, Mapping) else dict.fromkeys(given, 1)
            shares = np.array(list(stated.values()), dtype=float)
            values = pd.Series(list(given))
            values = (
                values.astype(pd.CategoricalDtype(values.unique()))
                if values.dtype.kind not in "biuf"
                else values
            )
            columns[name] = values.array[np.searchsorted(shares.cumsum() / shares.sum(), uniform)]
    return pd.DataFrame(columns, pd.RangeIndex(n))


def with_placeholder(frame: pd.DataFrame, outcome: str, levels: Sequence[Any]) -> Source:
    codes = np.arange(len(frame)) % len(levels)
    return Source(
        frame.assign(**{outcome: pd.Categorical.from_codes(codes, list(levels), ordered=True)})
    )


def refuse_sampling(options: Mapping[str, Any]) -> None:
    for name in _SAMPLING:
        if options.get(name) is not None and options.get(name) is not False:
            raise DataError(
                f"{name}= is not available in a simulation, whose rows are independent and "
                "unweighted."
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

    Returns:
        A `Truth`, for `simulate`, `simulation_study` and `power`.

    Examples:
        >>> import jaxord as jo
        >>> shares = {"none": 0.3, "some": 0.4, "much": 0.3}
        >>> truth = jo.assume(
        ...     jo.ordinal, "y ~ arm", predictors={"arm": [0, 1]}, params={"arm": 1}, levels=shares
        ... )
        >>> jo.simulate(truth, n=100, seed=1).shape
        (100, 2)
    """
    refuse_sampling(options)
    outcome = formula.split("~")[0].strip(" `")
    spec, family = model_of(model)
    source = with_placeholder(
        draw_predictors(predictors, _REFERENCE_ROWS, 0), outcome, list(levels)
    )
    call = Call(spec, formula, source, options, family)
    problem, _ = call.set_up()
    layout, stated = problem.model.layout, isinstance(levels, Mapping)
    shares = (
        np.array(list(levels.values()), float) if isinstance(levels, Mapping) else problem.shares
    )
    if not (shares > 0).all():
        raise DataError("Every level's share must be positive.")
    if strays := [label for label in params if label not in layout.labels]:
        raise DataError(
            f"params names {strays[0]!r}; the model has "
            f"{listed(layout.labels, 30)}.{nearest(strays[0], layout.labels)}"
        )
    implied = ("threshold", "intercept") if stated else ()
    if unstated := [
        p.label for p in layout.parameters if p.label not in params and p.kind not in implied
    ]:
        raise DataError(
            f"params must also give {listed(unstated, 30)}. Thresholds may come from "
            f"levels={{level: share}} instead."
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
    estimate = Estimate(
        problem.model,
        problem.sample.summary,
        values,
        nothing,
        Uncertainty(covariance=FullCovariance(np.diag(nothing)), description="assumed"),
        np.nan,
        0,
        0.0,
        "",
    )
    return Truth(estimate, predictors, replace(call, context=problem.sample.request.context))
