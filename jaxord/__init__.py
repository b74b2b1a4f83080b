"""Regression for ordered and unordered categorical outcomes, on JAX."""

import gc
from importlib import import_module
from typing import Any

# Each of these is imported when it is first used, so that a short program starts sooner.
lazy from jaxord import core
lazy from jaxord.api.derived import binary_fits, bootstrap, pool
lazy from jaxord.api.scans.scan import scan
lazy from jaxord.api.selection import Selection, select_model
lazy from jaxord.api.studies.assumed import Truth, assume
lazy from jaxord.api.studies.sample_size import sample_size
lazy from jaxord.api.studies.simulation import power, simulate, simulation_study
lazy from jaxord.data.files import read
lazy from jaxord.data.recode import recode
lazy from jaxord.data.source import Shard
lazy from jaxord.data.surveys.design import SurveyDesign
lazy from jaxord.estimation.traced.likelihood import likelihood
lazy from jaxord.inference.choice.iia import iia_tests
lazy from jaxord.inference.choice.shares import elasticities, shares
lazy from jaxord.inference.choice.willingness import willingness_to_pay
lazy from jaxord.inference.comparison.likelihood_ratio import compare, lr_test
lazy from jaxord.inference.diagnostics.goodness import goodness_of_fit, observed_expected
lazy from jaxord.inference.diagnostics.residuals import influence, residuals
lazy from jaxord.inference.effects.groups import group_effects
lazy from jaxord.inference.effects.marginal import effects, predictions
lazy from jaxord.inference.parallel.brant import brant
lazy from jaxord.inference.parallel.cutpoints import cutpoint_fits
lazy from jaxord.inference.parallel.omnibus import parallel_tests
lazy from jaxord.inference.parameters.functions import contrast
lazy from jaxord.inference.parameters.hypotheses import merge_tests, wald_test
lazy from jaxord.inference.parameters.terms import term_tests
lazy from jaxord.models import links
lazy from jaxord.models.base.family import Family, Linear, Shared, Thresholds
lazy from jaxord.present import plot
lazy from jaxord.present.descriptive import frequencies, table_one
lazy from jaxord.present.explain import explain
lazy from jaxord.present.models_table import table
lazy from jaxord.present.report import report
lazy from jaxord.present.table import Table

# Importing JAX makes many objects and no garbage, so collecting meanwhile only costs time.
_collecting = gc.isenabled()
gc.disable()
try:
    from jaxord.api import models as _models
    from jaxord.api.fit import Fit, load
    from jaxord.api.models import *  # noqa: F403
    from jaxord.errors import ConvergenceError, DataError, FitWarning
finally:
    if _collecting:
        gc.enable()

__all__ = [
    "ConvergenceError",
    "DataError",
    "Family",
    "Fit",
    "FitWarning",
    "Linear",
    "Selection",
    "Shard",
    "Shared",
    "SurveyDesign",
    "Table",
    "Thresholds",
    "Truth",
    "assume",
    "binary_fits",
    "bootstrap",
    "brant",
    "compare",
    "contrast",
    "core",
    "cutpoint_fits",
    "effects",
    "elasticities",
    "explain",
    "frequencies",
    "goodness_of_fit",
    "group_effects",
    "iia_tests",
    "influence",
    "likelihood",
    "links",
    "load",
    "lr_test",
    "merge_tests",
    "observed_expected",
    "parallel_tests",
    "plot",
    "pool",
    "power",
    "predictions",
    "read",
    "recode",
    "report",
    "residuals",
    "sample_size",
    "scan",
    "select_model",
    "shares",
    "simulate",
    "simulation_study",
    "table",
    "table_one",
    "term_tests",
    "wald_test",
    "willingness_to_pay",
]
__all__ += _models.__all__


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("jaxord")
    raise AttributeError(f"module 'jaxord' has no attribute {name!r}")
