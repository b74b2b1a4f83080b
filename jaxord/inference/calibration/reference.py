"""The distribution to which an estimate over its standard error is referred."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxord.estimation.corrections.protocol import MOST_INFLATION, SATTERTHWAITE, Correction
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.uncertainty.distributions import critical_value, two_sided_p
from jaxord.estimation.uncertainty.joint_tests import LEVEL, TOLERATED_SIZE

MOST_KURTOSIS = 0.1
"""Beyond this, some ten events or fewer decide a sandwich variance."""
WALD = "Wald"
NO_VARIANCE = "the fit absorbs the residuals that would show its variance"


@dataclass(frozen=True)
class Reference:
    """Each estimate is t on `df` in units of `errors`, and never better known than its `floor`."""

    errors: np.ndarray
    df: np.ndarray
    floor: np.ndarray
    corrected: np.ndarray
    unusable: np.ndarray
    name: str = SATTERTHWAITE

    def reach(self, conf_level: float) -> np.ndarray:
        """Half of each interval's width."""
        return np.asarray(
            np.maximum(
                critical_value(conf_level, self.df) * self.errors,
                critical_value(conf_level, None) * self.floor,
            )
        )

    def p_value(self, gap: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            p = two_sided_p(gap / self.errors, self.df)
            at_floor = two_sided_p(gap / self.floor, None)
        p = np.where(self.floor > 0, np.maximum(p, at_floor), p)
        return np.where((gap == 0) & (self.errors == 0), 1, p)

    @property
    def method(self) -> np.ndarray:
        usual = np.where(self.unusable, f"none: {NO_VARIANCE}", WALD)
        return np.where(self.corrected, self.name, usual).astype(object)

    def without(self, unknown: np.ndarray) -> Reference:
        """The same, with no test or interval for some of the estimates."""
        errors = np.where(unknown, np.nan, self.errors)
        return replace(self, errors=errors, corrected=self.corrected & ~unknown)


def reference(errors: np.ndarray, df: Any, correction: Correction | None = None) -> Reference:
    """The textbook's t on `df`, except for the estimates whose `correction` shows it to fail."""
    df = np.broadcast_to(np.inf if df is None else df, errors.shape)
    if correction is None:
        none = np.zeros(errors.shape, bool)
        return Reference(errors, df, np.zeros(errors.shape), none, none)
    true_df = np.minimum(df, correction.df)
    size = two_sided_p(critical_value(1 - LEVEL, df) / np.sqrt(correction.inflation), true_df)
    fails = ((size > TOLERATED_SIZE) | (correction.kurtosis > MOST_KURTOSIS)) & ~np.isnan(errors)
    unusable = correction.inflation > MOST_INFLATION
    corrected = Reference(
        np.where(fails, errors * np.sqrt(correction.inflation), errors),
        np.where(fails, true_df, df),
        np.where(fails, np.sqrt(np.maximum(correction.floor, 0)), 0),
        fails,
        unusable,
    )
    return corrected.without(unusable)


def reference_for(fit: Estimate, errors: np.ndarray, jacobian: np.ndarray | None) -> Reference:
    """For functions of a fit's parameters with this Jacobian, or for the parameters themselves."""
    if fit.corrector is None:
        return reference(errors, fit.uncertainty.df_of(jacobian))
    rows = np.eye(len(errors)) if jacobian is None else np.nan_to_num(jacobian)
    own = reference(errors, fit.uncertainty.df_of(jacobian), fit.corrector.each(rows))
    return replace(own, name=fit.corrector.method)
