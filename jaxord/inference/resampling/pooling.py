"""Rubin's (1987, Multiple Imputation for Nonresponse in Surveys) rules for pooling fits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxord.errors import DataError
from jaxord.estimation.corrections.protocol import Restated
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.uncertainty.centred_scale import centred_scale
from jaxord.estimation.uncertainty.covariance import FullCovariance, transformed
from jaxord.estimation.uncertainty.kinds import Imputations


def _identity(fit: Estimate) -> tuple[object, ...]:
    model = fit.model
    factors = [factor.expression.label for factor in model.coding.factors]
    return (
        type(model.spec),
        model.family.name,
        model.estimator,
        model.layout.labels,
        factors,
        model.coding.offset,
        fit.weighted,
    )


def _averaged(first: Estimate, params: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """The pooled estimates; and each fit's, with their Jacobians, where they were averaged."""
    scale = centred_scale(first.model.layout, first.params, first.covariance)
    if scale is None:
        return params.mean(0), params, [sparse.eye_array(params.shape[1])] * len(params)
    scale = replace(scale, params=scale.moved(scale.on_tangent(params).mean(0)))
    return scale.params, scale.on_tangent(params), [scale.derivative(one) for one in params]


def pool(fits: Sequence[Estimate]) -> Estimate:
    if len(fits) < 2:
        raise DataError("pool needs a list of at least two fits, one for each imputed data set.")
    first, count = fits[0], len(fits)
    for number, fit in enumerate(fits, 1):
        if fit.unbounded.any():
            raise DataError(
                f'Fit {number} has infinite estimates, which cannot be pooled. Use penalty="firth".'
            )
        if _identity(fit) != _identity(first):
            raise DataError(
                f"Fit {number} is not the same model as the first: its kind, weights, offset or "
                "parameters differ."
            )
        for one, other in zip(fit.model.coding.factors, first.model.coding.factors, strict=True):
            if repr(one.state) != repr(other.state):
                raise DataError(
                    f"{one.expression.label} learnt another centre or other knots in fit "
                    f"{number}, so its coefficients mean something else. State them in the "
                    "formula, as in I(x - 50) or bs(x, knots=[40, 60], lower_bound=0, "
                    'upper_bound=120). constraints="center" learns from the data too.'
                )
    params = np.array([fit.params for fit in fits])
    pooled, params, maps = _averaged(first, params)
    within = np.mean(
        [transformed(fit.covariance.matrix, to) for fit, to in zip(fits, maps, strict=True)], axis=0
    )
    between = np.atleast_2d(np.cov(params, rowvar=False))
    naive = [
        transformed(fit.naive.matrix, to) for fit, to in zip(fits, maps, strict=True) if fit.naive
    ]
    complete = min(fit.df or fit.summary.nobs - fit.model.layout.size for fit in fits)
    corrector = first.corrector
    if corrector and first.centred_scale:
        corrector = Restated(corrector, maps[0])
    how = f"pooled over {count} imputations by Rubin's rules"
    uncertainty = Imputations(
        covariance=FullCovariance(within + (1 + 1 / count) * between),
        description=f"{first.uncertainty.description}; {how}",
        df=complete,
        is_sampled=first.is_sampled,
        corrector=corrector,
        naive=FullCovariance(np.mean(naive, axis=0)) if len(naive) == count else None,
        within=within,
        between=between,
        count=count,
    )
    return replace(
        first,
        params=pooled,
        uncertainty=uncertainty,
        loglik=np.nan,
        notes=tuple(dict.fromkeys(note for fit in fits for note in fit.notes)),
        optimum=None,
        recorded={
            "nobs": first.summary.nobs,
            "n_params": first.model.layout.size,
            "imputations": count,
        },
    )
