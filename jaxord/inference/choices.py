"""What analysts ask of a choice model: shares, elasticities and willingness to pay."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.source import Source, as_list, listed, nearest
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate, Fitted
from jaxord.inference.averaging import Scenario
from jaxord.inference.choice_averaging import CaseAverager, choice_spec, complete_cases
from jaxord.inference.margins import Margin, find_variable, interval_kind, margin_table, mean_of

_PROPORTION = 1e-5


def _own_cases(found: Estimate, purpose: str, draws: bool) -> CaseAverager:
    sample = found.rows(purpose).problem.sample
    return CaseAverager(found, sample.frame, sample.weights, draws)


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
    if data is None:
        cases = _own_cases(found, "shares", draws)
    else:
        weights = found.census.weights
        frame = complete_cases(found, Source(data), (weights,) if weights else ())[0]
        by_case = frame.groupby(spec.case, observed=True)
        cases = CaseAverager(
            found,
            frame,
            by_case[weights].first().to_numpy(float) if weights else np.ones(by_case.ngroups),
            draws,
        )
    margin = mean_of(found, cases.totals(Scenario()))
    if difference:
        margin -= mean_of(found, _own_cases(found, "difference=True", draws).totals(Scenario()))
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
    cases = _own_cases(found, "elasticities", interval != "wald")
    levels = found.model.levels
    margins = []
    base = mean_of(found, cases.totals(Scenario()))
    column = cases.frame[variable].to_numpy(float)
    for k in range(len(levels)):
        moved = _PROPORTION * column * (cases.rows.alternative == k)
        up, down = (
            mean_of(found, cases.recoded_totals({variable: column + side * moved}, cases.weights))
            for side in (1, -1)
        )
        change = (up - down) / base
        margins.append(
            Margin(change.values / (2 * _PROPORTION), change.jacobian / (2 * _PROPORTION))
        )
    keys = [{"changed": changed, "level": level} for changed in levels for level in levels]
    return margin_table(found, keys, margins, "identity", conf_level, interval)


def willingness_to_pay(
    fit: Fitted,
    price: str,
    attributes: Sequence[str] | None = None,
    conf_level: float = 0.95,
    interval: str | None = None,
) -> pd.DataFrame:
    """What a unit of each attribute is worth in units of `price`: −β / β(price).

    For a random attribute it is the mean over people. The price's coefficient must be fixed, since
    the mean of a ratio with a normal denominator does not exist.

    Args:
        fit: A fit from `jo.choice`.
        price: The label of the price's coefficient.
        attributes: Labels in `fit.params`; all the other coefficients by default.
        conf_level: The intervals' coverage.
        interval: `"wald"`; or, for a bootstrapped fit, `"percentile"` (its default) or `"bca"`.
    """
    found, interval = fit.estimate, interval_kind(fit.estimate, interval)
    spec = choice_spec(found, "willingness_to_pay")
    layout = found.model.layout
    known = {p.label: k for k, p in enumerate(layout.parameters) if p.column}
    attributes = as_list(attributes) or [name for name in known if name != price]
    for name in (price, *attributes):
        if name not in known:
            raise DataError(
                f"{name!r} is not a coefficient; they are "
                f"{listed(known, 30)}.{nearest(name, known)}"
            )
    coding, column = found.model.coding, layout.parameters[known[price]].column
    if price in [one.name for one in spec.random]:
        raise found.refuse(
            "willingness_to_pay", f"the coefficient of {price!r} is random. Fit it as fixed."
        )
    if any(
        coding.variables_of(column) & coding.variables_of(k)
        for k in coding.formulas["main"]
        if k != column
    ):
        raise found.refuse(
            "willingness_to_pay", f"{price!r} enters several terms, so money has no single value."
        )
    params = np.vstack([found.params, found.draws.params]) if found.draws else found.params[None]
    cost = Margin(-params[:, [known[price]]], -np.eye(len(found.params))[[known[price]]])
    margins = [_mean_coefficient(found, params, known[name]) / cost for name in attributes]
    return margin_table(
        found, [{"term": name} for name in attributes], margins, "identity", conf_level, interval
    ).set_index("term")


def _mean_coefficient(found: Estimate, params: np.ndarray, position: int) -> Margin:
    spec, layout = choice_spec(found), found.model.layout
    jacobian = np.eye(1, params.shape[1], position)
    for k, one in enumerate(spec.random):
        if one.column == layout.parameters[position].column and one.distribution == "lognormal":
            spreads = layout.where(kind="sd")[[i == k for i, _ in spec.spread_entries()]]
            mean = np.exp(params[:, position] + (params[:, spreads] ** 2).sum(1) / 2)
            jacobian[0, spreads] = params[0, spreads]
            return Margin(mean[:, None], mean[0] * jacobian)
    return Margin(params[:, [position]], jacobian)


def random_covariance(found: Estimate) -> pd.DataFrame:
    """The covariance of a mixed logit's random coefficients, or of a lognormal one's logarithm."""
    spec = choice_spec(found)
    factor = np.zeros((len(spec.random),) * 2)
    factor[tuple(np.transpose(spec.spread_entries()))] = found.params[
        found.model.layout.where(kind="sd")
    ]
    names = [one.name for one in spec.random]
    return pd.DataFrame(factor @ factor.T, names, names)
