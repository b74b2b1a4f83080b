"""What analysts ask of a choice model: shares, elasticities and how tastes covary."""

from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.shapes import shape_of
from jaxord.data.source import Source
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate, Fitted
from jaxord.inference.averaging import Scenario
from jaxord.inference.choice_averaging import (
    CaseAverager,
    choice_spec,
    complete_cases,
    with_new_alternatives,
)
from jaxord.inference.margin_tables import interval_kind, margin_table, samples_predictors
from jaxord.inference.margins import average, find_variable, mean_of

_PROPORTION = 1e-5


def shares(
    fit: Fitted,
    data: Any = None,
    difference: bool = False,
    conf_level: float = 0.95,
    interval: str | None = None,
) -> pd.DataFrame:
    """Each alternative's predicted share of the cases.

    Args:
        fit: A fit from `jo.choice`.
        data: Long data with changed attributes or choice sets, and any weights that the fit had.
            The fit's own cases by default.
        difference: Give the change from the fit's own shares.
        conf_level: The intervals' coverage.
        interval: `"wald"`; or, for a bootstrapped fit, `"percentile"` (its default) or `"bca"`.
    """
    found, interval = fit.estimate, interval_kind(fit.estimate, interval)
    spec, draws = choice_spec(found, "shares"), interval != "wald"
    weights = found.census.weights
    if data is not None:
        frame = complete_cases(found, Source(data), (weights,) if weights else ())[0]
        found = with_new_alternatives(found, frame)
    if data is None or difference:
        sampled = data is None and samples_predictors(found, None)
        purpose = "difference=True" if difference else "shares"
        ((own,),) = average(found, purpose, [Scenario()], 1, None, draws, sampled)
    if data is None:
        margin = own
    else:
        by_case = frame.groupby(spec.case, observed=True)
        cases = CaseAverager(
            found,
            frame,
            by_case[weights].first().to_numpy(float) if weights else np.ones(by_case.ngroups),
            draws,
        )
        margin = mean_of(found, cases.totals(Scenario()))
    if difference:
        margin -= own
    keys = [{"level": level} for level in found.model.levels]
    return margin_table(
        found, keys, [margin], "identity" if difference else "logit", conf_level, interval
    )


def elasticities(
    fit: Fitted, variable: str, conf_level: float = 0.95, interval: str | None = None
) -> pd.DataFrame:
    """The per cent change in each `level`'s share when `variable` rises 1% for the `changed` one.

    These are aggregate elasticities: of the share of all cases, not of one case's probability.
    """
    found, interval = fit.estimate, interval_kind(fit.estimate, interval)
    spec = choice_spec(found, "elasticities")
    if find_variable(found, variable, "variable").levels is not None or variable in spec.individual:
        raise DataError(
            f"elasticities needs a numeric attribute of the alternatives, and {variable!r} is not "
            "one. See jo.effects."
        )
    levels = found.model.levels
    shape = shape_of(found.model.coding, found.rows("elasticities").problem.sample.frame, variable)
    if shape.jumps:
        raise DataError(f"{variable!r} enters the formula in steps. Use jo.shares on changed data.")
    scenarios = [
        Scenario({}, variable, 0.0, 0.0, k, shape, 1 + side * _PROPORTION)
        for side in (1, -1)
        for k in range(len(levels))
    ]
    draws, sampled = interval != "wald", samples_predictors(found, None)
    ((base, *moved),) = average(
        found, "elasticities", [Scenario(), *scenarios], 1, None, draws, sampled
    )
    pairs = zip(moved[: len(levels)], moved[len(levels) :], strict=True)
    margins = [(up - down) / base * (0.5 / _PROPORTION) for up, down in pairs]
    coding, parameters = found.model.coding, found.model.layout.parameters
    own = [k for k, one in enumerate(parameters) if variable in coding.variables_of(one.column)]
    if len(own) == 1:
        gradient = np.eye(len(parameters))[own[0]]
        margins = [margin.as_multiple(found.params[own[0]], gradient) for margin in margins]
    keys = [{"changed": changed, "level": level} for changed in levels for level in levels]
    return margin_table(found, keys, margins, "identity", conf_level, interval)


def random_covariance(found: Estimate) -> pd.DataFrame:
    """The covariance of a mixed logit's random coefficients, or of a lognormal one's logarithm."""
    spec = choice_spec(found)
    factor = np.zeros((len(spec.random),) * 2)
    factor[tuple(np.transpose(spec.spread_entries()))] = found.params[
        found.model.layout.where(kind="sd")
    ]
    names = [one.name for one in spec.random]
    return pd.DataFrame(factor @ factor.T, names, names)
