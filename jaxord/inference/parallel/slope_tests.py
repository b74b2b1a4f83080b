"""How far each term departs from parallel slopes: a Wald test, and the size of the departure."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from jaxord.errors import warn
from jaxord.estimation.corrections.protocol import JointCorrection
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.identification.estimability import NOT_ESTIMABLE, estimable, testable_part
from jaxord.estimation.uncertainty.covariance import transformed
from jaxord.estimation.uncertainty.joint_tests import Test, wald
from jaxord.inference.calibration.sparse import calibrated
from jaxord.inference.parallel.effect_sizes import Sizes
from jaxord.inference.parallel.shifts import ALPHA, TOLERANCE
from jaxord.inference.parallel.unconstrained import (
    Unconstrained,
    equal_slopes,
    null_in,
    slope_table,
)
from jaxord.inference.parameters.coefficients import ratio_sign, reported
from jaxord.inference.parameters.wald import named
from jaxord.inference.results import test_table
from jaxord.messages import listed

OMNIBUS = "omnibus"


def too_sparse_notes(tests: Mapping[str, Test]) -> list[str]:
    lost = [name for name, test in tests.items() if test.df > 0 and np.isnan(test.p_value)]
    note = f"{listed(lost)} has no test: the data are too sparse for its covariance."
    return [note] if lost else []


class SlopeTests:
    """The evidence on the `terms` that `fit` holds parallel, from estimates that do not."""

    def __init__(
        self,
        fit: Estimate,
        free: Unconstrained,
        terms: list[str],
        alpha: float = ALPHA,
        tolerance: float = TOLERANCE,
    ) -> None:
        self.fit, self.free, self.terms = fit, free, terms
        self.null = cache(partial(null_in, fit, free.model))
        self.sizes = Sizes(fit, free, terms, self.null, alpha, tolerance)
        self.separated = [
            one for one in terms if free.diverging[slope_table(free.model, one)].any()
        ]
        self.testable = [term for term in terms if term not in self.separated]

    @property
    def notes(self) -> list[str]:
        note = (
            f"{listed(self.separated)} is separated at some cutpoint and cannot be tested; the "
            "omnibus test covers the rest. jo.parallel_tests has tests that need no finite slopes."
        )
        return [note] if self.separated else []

    def test(self, terms: Sequence[str], by_scores: bool = False) -> Test:
        """Wald's test of these terms. A separated one has none, unless it is tested `by_scores`."""
        fit, free = self.fit, self.free
        rows = equal_slopes(free.model, terms)
        if len(terms) < len(self.terms):
            rows = testable_part(free.model, rows, terms)
        if not len(rows):
            return Test(np.nan, 0 if terms else np.nan, np.nan)
        if rows[:, free.diverging != 0].any():
            test = Test(np.nan, len(rows) if by_scores else np.nan, np.nan)
        else:
            gradient = free.gradient(rows)
            naive, correction = partial(self._naive_of, gradient), self.correction(gradient)
            gap, covariance = rows @ free.params, transformed(free.covariance, gradient)
            test = wald(gap, covariance, free.df, naive, correction, not fit.asymptotic)
            test = named(test, free.centred_scale, rows)
        return calibrated(test, fit, rows, self.null, larger=free.model)

    def correction(self, rows: np.ndarray) -> JointCorrection | None:
        if self.fit.corrector is None:
            return None
        corrector = self.free.corrector or self.null().sandwich
        return corrector.joint(rows) if corrector else None

    def _naive_of(self, rows: np.ndarray) -> np.ndarray:
        return transformed(self.free.naive(), rows)

    def table(self, by_scores: bool = False) -> pd.DataFrame:
        """The omnibus test, then each term's test, its range and its effect on probabilities."""
        notes = [] if by_scores else self.notes
        for note in notes:
            warn(note)
        whole = self.terms if by_scores else self.testable
        asked = {OMNIBUS: whole} | {term: [term] for term in self.terms}
        tests = {name: self.test(terms, by_scores) for name, terms in asked.items()}
        shifts = [
            self.sizes.shift(asked[name] or self.terms, test.p_value)
            for name, test in tests.items()
        ]
        measure = "ratio" if self.fit.model.family.measure else "slope"
        low, high = np.array([(np.nan, np.nan), *map(self._range, self.terms)]).T
        sizes = {f"{measure}_low": low, f"{measure}_high": high}
        sizes["probability_shift"], sizes["probability_ratio"] = np.array(shifts).T
        notes += [f"{name!r} {NOT_ESTIMABLE}." for name, test in tests.items() if test.df == 0]
        return test_table(tests, notes + too_sparse_notes(tests), **sizes)

    def _range(self, term: str) -> tuple[float, float]:
        fit, free, at = self.fit, self.free, slope_table(self.free.model, term)
        at = at[estimable(free.model)[at].all(1)]
        if not len(at):
            return np.nan, np.nan
        shown = reported(free.params, free.diverging)[
            at[np.argmax(np.ptp(free.params[at], axis=1))]
        ]
        if fit.model.family.measure:
            with np.errstate(over="ignore"):
                shown = np.exp(ratio_sign(fit) * shown)
        return shown.min(), shown.max()
