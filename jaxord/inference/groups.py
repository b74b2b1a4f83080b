"""What a random intercept says about its groups, and a nested logit about its nests."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.engine.newton import maximise
from jaxord.estimation.cautions import ZERO_SD
from jaxord.estimation.clustered import group_posteriors
from jaxord.estimation.estimate import Estimate, Fitted
from jaxord.estimation.refits import hold, variant
from jaxord.estimation.starts import find_start
from jaxord.families.links import LINKS
from jaxord.families.protocol import Bound
from jaxord.inference.coefficients import wald_table
from jaxord.inference.distributions import chi2_p
from jaxord.inference.nested import ratio_test
from jaxord.inference.wald import selector


def group_effects(fit: Fitted, conf_level: float = 0.95) -> pd.DataFrame:
    """Each group's intercept: its most likely value given the group's rows, with an interval.

    They are shrunk towards zero, and their intervals take the fitted parameters as known.
    """
    found = fit.estimate
    if not found.model.spec.points:
        raise found.refuse("group_effects", "it has no random intercept.")
    problem = found.rows("group_effects").problem
    likelihood: Any = problem.likelihood
    posteriors = replace(likelihood, function=Bound(group_posteriors, likelihood.function.setting))
    mode, spread = (posteriors.each(found.full) * found.params[-1]).T
    table = wald_table(mode, spread, None, conf_level).drop(columns=["statistic", "p_value"])
    return table.set_axis(problem.units)


def grouped_statistics(found: Estimate) -> dict[str, float]:
    """The fit statistics that only nested logit and a random intercept have."""
    spec = found.model.spec
    if found.optimum is None or not (spec.points or (spec.choice and spec.choice.nests)):
        return {}
    if spec.points:
        return _random_intercept_statistics(found)
    rows = selector(found.model.layout.where(kind="nest"), len(found.params))
    test = ratio_test(
        found, hold(found, "The test of the nests", [(rows, np.ones(len(rows)))]).value[0], rows
    )
    return {
        "nest_lr_statistic": test.statistic,
        "nest_lr_df": test.df,
        "nest_lr_df_denom": test.df_denom or np.nan,
        "nest_lr_p_value": test.p_value,
    }


def _random_intercept_statistics(found: Estimate) -> dict[str, float]:
    """The number of groups, the latent intraclass correlation, and the test of zero variance."""
    spec, problem = found.model.spec, found.problem
    variance = found.params[-1] ** 2 if found.params[-1] >= ZERO_SD else 0.0
    latent = (
        LINKS[spec.link].variance
        if spec.name != "adjacent_category" and not spec.scaled
        else np.nan
    )
    statistics = {
        "n_groups": len(problem.likelihood.weights[0]),
        "icc": variance / (variance + latent),
    }
    if problem.sampling is not None:
        return statistics
    pooled = variant(found, "The test of the variance", points=0)
    without = maximise(pooled.objective(), find_start(pooled)[None]).value[0]
    ratio = max(2 * (found.loglik - without), 0) if variance else 0.0
    return statistics | {
        "sd_lr_statistic": ratio,
        "sd_lr_p_value": chi2_p(ratio, 1) / 2 if ratio else 1.0,
    }
