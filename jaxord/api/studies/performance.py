"""How analyses performed over the runs, with Monte Carlo errors.

The measures are those of Morris, White and Crowther (2019, Statistics in Medicine 38), table 6.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxord.api.studies.answers import FIELDS, WORDS
from jaxord.api.studies.running import Result
from jaxord.messages import listed


def _mean(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, standard deviation and count, without its NaNs."""
    count = (~np.isnan(values)).sum(0)
    mean = np.nansum(values, axis=0) / count
    variance = np.nansum((values - mean) ** 2, axis=0) / np.where(count > 1, count - 1, np.nan)
    return mean, np.sqrt(variance), count


def _rate(hits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    share, _, count = _mean(1.0 * hits)
    return share, np.sqrt(share * (1 - share) / count)


def _root_mean(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, sd, count = _mean(squares)
    return np.sqrt(mean), sd / np.sqrt(4 * count * mean)


@np.errstate(all="ignore")
def measures(result: Result) -> pd.DataFrame:
    answers, truth = result.answers, result.truths()
    estimates, errors, low, high, p_values = answers.values.transpose(2, 0, 1)
    mean, sd, count = _mean(estimates)
    covers = np.where(np.isnan(truth) | np.isnan(low), np.nan, (low <= truth) & (truth <= high))
    # A standard deviation has an estimate, and yet no Wald test.
    is_untested = np.isnan(p_values).all(0) & (count > 0)
    rejects = np.where(is_untested, np.nan, answers.rejections(result.analysis.question.alpha))
    with_errors = {
        "sd": (sd, sd / np.sqrt(2 * (count - 1))),
        "model_std_error": _root_mean(errors**2),
        "bias": (mean - truth, np.where(np.isnan(truth), np.nan, sd / np.sqrt(count))),
        "rmse": _root_mean((estimates - truth) ** 2),
        "coverage": _rate(covers),
        "rejection": _rate(rejects),
    }
    columns = {"truth": truth, "mean": mean, "mean_std_error": _mean(errors)[0]}
    for name, (value, error) in with_errors.items():
        columns |= {name: value, f"{name}_mc_error": error}
    columns |= {"runs": len(estimates) - answers.failed, "failed": answers.failed}
    return pd.DataFrame({**result.keys, "parameter": answers.names, **columns})


def powers(result: Result) -> pd.DataFrame:
    answers, analysis = result.answers, result.analysis
    power, error = _rate(answers.rejections(analysis.question.alpha))
    hypotheses = list(map(analysis.hypothesis, range(len(answers.names))))
    columns: dict[str, Any] = {"term": answers.names, "power": power, "mc_error": error}
    return pd.DataFrame(
        result.keys | columns | {"failed": answers.failed, "hypothesis": hypotheses}
    )


def each_run(result: Result) -> pd.DataFrame:
    answers = result.answers
    runs, names = answers.causes.shape
    columns = {
        "run": np.arange(runs).repeat(names),
        "parameter": np.tile(np.array(answers.names, object), runs),
        "truth": np.tile(result.truths(), runs),
        **dict(zip(FIELDS, answers.values.reshape(-1, len(FIELDS)).T, strict=True)),
        "failure": pd.Categorical.from_codes(answers.causes.ravel() - 1, list(WORDS.values())),
    }
    return pd.DataFrame(result.keys | columns)


def failures(results: Sequence[Result], treatment: str) -> list[str]:
    """A note for each set of names that lacks answers for the same causes."""
    notes = []
    for result in results:
        place = ", ".join(f"{key} = {value}" for key, value in result.keys.items())
        names: dict[str, list[str]] = {}
        for k, name in enumerate(result.answers.names):
            names.setdefault(result.answers.reasons(k), []).append(name)
        notes += [
            f"With {place}, runs with no answer for {listed(own)}: {reasons}."
            for reasons, own in names.items()
            if reasons
        ]
    refusals = [
        f"The first refusal: {one}" for result in results for one in result.answers.refusals
    ]
    return [*notes, *refusals[:1], treatment] if notes else []
