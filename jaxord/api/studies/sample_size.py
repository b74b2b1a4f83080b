"""The sample size at which a term's test has a given power."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jaxord.api.fit import Fit
from jaxord.api.studies.analysis import Question, analysis
from jaxord.api.studies.assumed import Truth
from jaxord.api.studies.performance import powers
from jaxord.api.studies.population import Population
from jaxord.api.studies.running import Plan, Result, run, study_population
from jaxord.api.studies.simulation import checked_plan, checked_rate, checked_test
from jaxord.errors import DataError, warn
from jaxord.estimation.matrices import matrix_of
from jaxord.inference.effects.predict import probabilities
from jaxord.messages import listed, nearest

MOST_ROWS = 1_000_000
_MOST_STUDIES, _WITHOUT_A_FORMULA = 10, 600


def sample_size(
    source: Fit | Truth,
    term: str,
    power: float = 0.9,
    alpha: float = 0.05,
    seed: int | None = None,
    *,
    runs: int = 2000,
    data: Any = None,
    test: str = "wald",
    step: int | None = None,
    **changes: Any,
) -> pd.Series:
    """The total sample size for a two-sided test of `term`, by simulation from Whitehead's formula.

    Args:
        source: A fit, or a model from `jo.assume`.
        term: The term whose test is to have the power.
        power: The power wanted.
        alpha: The test's level.
        seed: For the draws.
        runs: How many data sets to draw once the size is nearly right.
        data: Rows of predictors to draw from, in place of the truth's own.
        test: As for `jo.power`.
        step: `n` is a multiple of this. By default, that keeps a stated allocation exact, or a
            pilot's clusters whole.
        **changes: As for `simulation_study`.

    Returns:
        `n`, the total over all arms; the `power` that was measured there, with its `mc_error`; and
        how many runs `failed` to give an answer, which count as not rejecting.

    Examples:
        >>> import jaxord as jo
        >>> shares = {"none": 0.3, "some": 0.4, "much": 0.3}
        >>> truth = jo.assume(
        ...     jo.ordinal, "y ~ arm", predictors={"arm": [0, 1]}, params={"arm": 1}, levels=shares
        ... )
        >>> jo.sample_size(truth, "arm", runs=200, seed=1).index.tolist()
        ['n', 'power', 'mc_error', 'failed']
    """
    plan = checked_plan(runs, seed, {None: changes}, Question(checked_test(test), alpha, False))
    if checked_rate("power", power) <= alpha:
        raise DataError(f"power must be above alpha; got {power} and {alpha}.")
    population = study_population(source, data, "sample_size")
    if step is None:
        coding = population.truth.model.coding
        variables = {name for k in coding.terms().get(term, ()) for name in coding.variables_of(k)}
        step = population.predictors.step(sorted(variables))
    elif not isinstance(step, int | np.integer) or step < 1:
        raise DataError(f"step must be a positive whole number; got {step!r}.")
    n, result = _search(population, term, power, plan, int(step))
    place = result.answers.names.index(term)
    row = powers(result).iloc[place]
    if row.failed > runs / 100:
        reasons = result.answers.reasons(place)
        warn(f"At n = {n:,}, runs with no answer count as not rejecting: {reasons}.")
    return pd.Series({"n": n, **row[["power", "mc_error", "failed"]]}, dtype=object, name=term)


def _search(
    population: Population, term: str, power: float, plan: Plan, step: int
) -> tuple[int, Result]:
    """Short studies serve until the size is nearly right."""

    def rounded(size: float) -> int:
        if not size <= MOST_ROWS:
            raise DataError(
                f"{term!r} has too small an effect, or none: its test would need more than "
                f"{MOST_ROWS:,} rows."
            )
        return step * int(np.ceil(max(size, 2 * len(population.truth.model.levels)) / step))

    examples = population.predictors.examples(rounded(_WITHOUT_A_FORMULA))
    n = rounded(whitehead(population, examples, term, power, plan.question.alpha))
    names = analysis(population, n, plan.analyses[None], plan.question).names
    if term not in names:
        raise DataError(f"{term!r} is no term; they are {listed(names, 30)}.{nearest(term, names)}")
    place, runs = names.index(term), max(plan.runs // 4, min(plan.runs, 100))
    tried: dict[int, Result] = {}
    guesses: list[tuple[float, int]] = []
    for _ in range(_MOST_STUDIES):
        (result,) = run(population, n, replace(plan, runs=runs))
        factor = _factor(result, place, power)
        # Every study that came near has its say, by its number of runs.
        is_near = 2 / 3 < factor < 3 / 2
        guesses = [*guesses, (n * factor, runs)] if is_near else []
        sizes, weights = zip(*guesses or [(n * factor, runs)], strict=True)
        best = float(np.average(sizes, weights=weights))
        if runs == plan.runs:
            tried[n] = result
            if abs(best / n - 1) <= _resolution(result, place, power):
                return n, result
        n, runs = rounded(best), plan.runs if is_near else runs
        if n in tried:
            return n, tried[n]
    raise DataError(
        f"The power of {term!r} did not settle near {power} in {_MOST_STUDIES} studies. Look at "
        "jo.power over a range of sizes."
    )


def whitehead(
    population: Population, frame: pd.DataFrame, term: str, power: float, alpha: float
) -> float:
    """Whitehead's (1993, Statistics in Medicine 12) size, by the variance of the term's effect.

    For two equal arms that variance is a quarter of the squared log odds ratio.
    """
    truth, coding = population.truth, population.truth.model.coding
    if term not in coding.terms() or coding.containing_terms()[term]:
        return _WITHOUT_A_FORMULA
    values, effect = coding.values(frame), np.zeros(len(frame))
    for column in coding.terms()[term]:
        slopes = truth.params[truth.model.layout.where(column=column)]
        effect += slopes[np.argmax(abs(slopes))] * coding.column(values, column)
    shares = np.nanmean(probabilities(truth, matrix_of(coding, frame, truth.placement)), axis=0)
    with np.errstate(divide="ignore"):
        return float(3 * _noncentrality(power, alpha, 1) / (effect.var() * (1 - (shares**3).sum())))


def _noncentrality(power: float, alpha: float, df: int) -> np.float64:
    return np.float64(special.chndtrinc(special.chdtri(df, alpha), df, 1 - power))


def _degrees(result: Result, place: int) -> int:
    return len(result.analysis.model.layout.where(variable=result.answers.names[place]))


def _resolution(result: Result, place: int, power: float) -> float:
    """The share by which the size must fall to cost one Monte Carlo error of power."""
    alpha, df = result.analysis.question.alpha, _degrees(result, place)
    error = np.sqrt(power * (1 - power) / len(result.answers.values))
    lower = max(power - error, (power + alpha) / 2)
    return float(1 - _noncentrality(lower, alpha, df) / _noncentrality(power, alpha, df))


def _factor(result: Result, place: int, power: float) -> float:
    """By how much the size should grow, since a test's noncentrality is in proportion to it."""
    answers, alpha = result.answers, result.analysis.question.alpha
    df = _degrees(result, place)
    measured = answers.rejections(alpha)[:, place].mean()
    if 3 * alpha < measured < 0.99:
        reached = _noncentrality(measured, alpha, df)
    else:  # a rate near either end says little, and the statistics' mean says more
        p_values = np.nan_to_num(answers.values[:, place, -1], nan=1)
        reached = special.chdtri(df, np.maximum(p_values, 1e-300)).mean() - df
    return float(np.clip(_noncentrality(power, alpha, df) / max(reached, 1e-9), 0.1, 10))
