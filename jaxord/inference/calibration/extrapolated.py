"""Single tests and intervals for a scale model whose parameters are stated far from its data."""

import numpy as np
import pandas as pd

from jaxord.estimation.estimate import Estimate
from jaxord.estimation.uncertainty.centred_scale import METHOD
from jaxord.estimation.uncertainty.covariance import std_errors
from jaxord.inference.calibration.reference import WALD, reference_for


def mend_extrapolated(
    fit: Estimate, table: pd.DataFrame, forms: np.ndarray | None, conf_level: float
) -> None:
    """Replace the tests and limits of the `forms`, or parameters, that the scale divides."""
    centred = fit.centred_scale
    if centred is None:
        return
    forms = np.eye(len(table), len(table) + 1) if forms is None else forms
    chosen = (forms[:, :-1] * centred.rescaled).any(1) & table.p_value.notna().to_numpy()
    if not chosen.any():
        return
    rows, constants = forms[chosen, :-1], forms[chosen, -1]
    tangents = [
        centred.hypothesis(row[None], -constant[None], fit.covariance)
        for row, constant in zip(rows, constants, strict=True)
    ]
    gaps, gradients = (np.concatenate(part) for part in zip(*tangents, strict=True))
    errors = std_errors(fit.covariance, gradients)
    tested = reference_for(fit, errors, gradients)
    table.loc[chosen, "statistic"] = gaps / errors
    table.loc[chosen, "p_value"] = tested.p_value(gaps)
    own = rows * centred.rescaled
    near, radius = limits_at_centres(fit, own, conf_level)
    rest = (rows - own) @ fit.params + constants
    limits = centred.limits(own, near, radius, fit.covariance)
    table.loc[chosen, ["conf_low", "conf_high"]] = limits + rest[:, None]
    if "method" not in table:
        table["method"] = WALD
    table.loc[chosen, "method"] = tested.method + f" {METHOD}"


def limits_at_centres(
    fit: Estimate, rows: np.ndarray, conf_level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Those of `rows @ params`, and their reach in standard errors."""
    gradients = fit.gradient(rows)
    errors = std_errors(fit.covariance, gradients)
    reach = reference_for(fit, errors, gradients).reach(conf_level)
    return (rows @ fit.params)[:, None] + np.outer(reach, [-1, 1]), reach / errors
