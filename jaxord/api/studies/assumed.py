"""A model with stated parameters, to simulate from without pilot data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jaxord.api.call import Call
from jaxord.api.fit import Fit
from jaxord.api.front_doors import FRONT_DOORS
from jaxord.api.studies.predictors import Stated, StatedPredictors
from jaxord.api.studies.shares import matching_shares
from jaxord.data.formulas.parsing import parse_model
from jaxord.data.formulas.transforms import continued_spline
from jaxord.data.source import Source
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.model import Model
from jaxord.estimation.uncertainty.covariance import FullCovariance
from jaxord.estimation.uncertainty.kinds import Uncertainty
from jaxord.messages import listed, nearest
from jaxord.models.base.family import Family
from jaxord.models.base.spec import Spec
from jaxord.models.user import UserModel

_NOT_DRAWN = ("freq_weights", "sampling_weights", "design")


@dataclass(frozen=True, eq=False)
class Truth:
    """A model with stated parameters, and how its predictors are distributed. See `assume`."""

    estimate: Estimate
    predictors: StatedPredictors
    _call: Call
    _stated: Mapping[str, float]
    _shares: np.ndarray | None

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


def refuse_weights(options: Mapping[str, Any]) -> None:
    for name in _NOT_DRAWN:
        if options.get(name) is not None:
            raise DataError(f"{name}= is not available in a simulation, whose rows are unweighted.")


def require_options(spec: type[Spec], options: Mapping[str, Any]) -> None:
    for name, option in FRONT_DOORS[spec.name].options.items():
        if option.default is option.empty and name not in options:
            raise DataError(f"jo.{spec.name} needs {name}=.")


def assume(
    model: Callable[..., Fit] | Family,
    formula: str,
    *,
    predictors: Stated,
    params: Mapping[str, float],
    levels: Sequence[Any] | Mapping[Any, float],
    **options: Any,
) -> Truth:
    """A model with stated parameters, to simulate from without pilot data.

    Args:
        model: Such as `jo.ordinal`, or a `jo.Family`.
        formula: Such as `"y ~ treated + age"`.
        predictors: For each, a list of equally common values, a dict of values' shares, a frozen
            SciPy distribution, or a function `(rng, n)`; they are drawn independently. Or one
            function `(rng, n)` that gives a frame of them all.
        params: The parameters, by their labels in `fit.params`.
        levels: The outcome's levels; or a dict of their shares in the reference group, which then
            gives the thresholds or intercepts. That group has every factor at its base, every 0/1
            predictor at 0, and other numbers as they are distributed.
        **options: The model's own options, such as `link`. `random_intercept` names a predictor
            whose groups get one, with the standard deviation `params["sd(Intercept)"]`.

    Returns:
        A `Truth`, for `simulate`, `simulation_study`, `power` and `sample_size`.

    Examples:
        >>> import jaxord as jo
        >>> shares = {"none": 0.3, "some": 0.4, "much": 0.3}
        >>> truth = jo.assume(
        ...     jo.ordinal, "y ~ arm", predictors={"arm": [0, 1]}, params={"arm": 1}, levels=shares
        ... )
        >>> jo.simulate(truth, n=100, seed=1).shape
        (100, 2)
    """
    refuse_weights(options)
    for name in ("cluster", "subset"):
        if options.get(name) is not None:
            raise DataError(
                f"{name}= belongs to an analysis, so give it to the study. To make rows alike "
                "within clusters, assume a random_intercept=."
            )
    shares = np.array(list(levels.values())) if isinstance(levels, Mapping) else None
    if shares is not None and not (shares.dtype.kind in "iuf" and (shares > 0).all()):
        raise DataError("levels must be a list, or give every level a positive share.")
    stated = StatedPredictors(predictors if callable(predictors) else dict(predictors))
    frame, (spec, family) = stated.typical(), model_of(model)
    require_options(spec, options)
    outcome = parse_model(formula, list(frame))[0]
    if not outcome.is_column:
        raise DataError(f"The truth's outcome must be a plain name, not {outcome.label!r}.")
    codes = np.arange(len(frame)) % len(levels)
    frame[outcome.variables[0]] = pd.Categorical.from_codes(codes, list(levels), ordered=True)
    call = Call(spec, formula, Source(frame), options, family)
    problem, _ = call.set_up()
    nothing = np.zeros(len(problem.model.layout.labels))
    estimate = Estimate(
        _defined_everywhere(problem.model),
        problem.sample.summary,
        nothing,
        nothing,
        Uncertainty(covariance=FullCovariance(np.diag(nothing)), description="assumed"),
        np.nan,
        0,
        0.0,
        "",
    )
    call = replace(call, context=problem.sample.request.context)
    truth = Truth(estimate, stated, call, {}, None if shares is None else shares / shares.sum())
    return with_params(truth, checked_params(estimate, params, "params"))


def _defined_everywhere(model: Model) -> Model:
    """A spline's range was learnt from typical rows, and a run may draw beyond them."""
    factors = tuple(
        replace(factor, context={**factor.context, "bs": continued_spline})
        for factor in model.coding.factors
    )
    return replace(model, coding=replace(model.coding, factors=factors))


def checked_params(estimate: Estimate, params: Mapping[str, Any], option: str) -> dict[str, float]:
    labels = estimate.model.layout.labels
    for label, value in params.items():
        if label not in labels:
            raise DataError(
                f"{option} names {label!r}; the model has "
                f"{listed(labels, 30)}.{nearest(label, labels)}"
            )
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise DataError(f"{option} must give {label!r} a finite number; got {value!r}.")
        if labels.index(label) in estimate.model.standard_deviations() and float(value) < 0:
            raise DataError(f"{option} gives the standard deviation {label!r} a negative value.")
    return {label: float(value) for label, value in params.items()}


def with_params(truth: Truth, params: Mapping[str, float]) -> Truth:
    """With these parameters changed, and the reference group's shares as they were stated."""
    estimate, stated = truth.estimate, {**truth._stated, **params}
    parameters = estimate.model.layout.parameters
    implied = () if truth._shares is None else ("threshold", "intercept")
    if unstated := [p.label for p in parameters if p.label not in stated and p.kind not in implied]:
        raise DataError(
            f"params must also give {listed(unstated, 30)}. Thresholds may come from "
            "levels={level: share} instead."
        )
    values = np.array([stated.get(p.label, np.nan) for p in parameters])
    if truth._shares is not None and np.isnan(values).any():
        frame = truth._call.source.frame(list(estimate.model.coding.variables))
        values = matching_shares(estimate, values, frame, truth._shares, truth.predictors)
    return replace(truth, estimate=replace(estimate, params=values), _stated=stated)
