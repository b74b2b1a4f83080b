"""Regression for ordered and unordered categorical outcomes, on JAX."""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Importing JAX makes many objects and no garbage, so collecting meanwhile only costs time.
_collecting = gc.isenabled()
gc.disable()
try:
    from jaxord import core
    from jaxord.api import models as _models
    from jaxord.api.derived import binary_fits, bootstrap, pool
    from jaxord.api.fit import Fit, load
    from jaxord.api.models import *  # noqa: F403
    from jaxord.api.scans.scan import scan
    from jaxord.api.selection import Selection, select_model
    from jaxord.api.studies.assumed import Truth, assume
    from jaxord.api.studies.sample_size import sample_size
    from jaxord.api.studies.simulation import power, simulate, simulation_study
    from jaxord.data.files import read
    from jaxord.data.recode import recode
    from jaxord.data.source import Shard
    from jaxord.data.surveys.design import SurveyDesign
    from jaxord.errors import ConvergenceError, DataError, FitWarning
    from jaxord.estimation.traced.likelihood import likelihood
    from jaxord.inference.choice.iia import iia_tests
    from jaxord.inference.choice.shares import elasticities, shares
    from jaxord.inference.choice.willingness import willingness_to_pay
    from jaxord.inference.comparison.likelihood_ratio import compare, lr_test
    from jaxord.inference.diagnostics.goodness import goodness_of_fit, observed_expected
    from jaxord.inference.diagnostics.residuals import influence, residuals
    from jaxord.inference.effects.groups import group_effects
    from jaxord.inference.effects.marginal import effects, predictions
    from jaxord.inference.parallel.brant import brant
    from jaxord.inference.parallel.cutpoints import cutpoint_fits
    from jaxord.inference.parallel.omnibus import parallel_tests
    from jaxord.inference.parameters.functions import contrast
    from jaxord.inference.parameters.hypotheses import merge_tests, wald_test
    from jaxord.inference.parameters.terms import term_tests
    from jaxord.models import links
    from jaxord.models.base.family import Family, Linear, Shared, Thresholds
    from jaxord.present.descriptive import frequencies, table_one
    from jaxord.present.explain import explain
    from jaxord.present.models_table import table
    from jaxord.present.report import report
    from jaxord.present.table import Table
finally:
    if _collecting:
        gc.enable()

if TYPE_CHECKING:
    from jaxord.present import plot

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
    if name == "plot":  # matplotlib takes a while to import, and most fits never need it
        return import_module("jaxord.present.plot")
    if name == "__version__":
        return import_module("importlib.metadata").version("jaxord")
    raise AttributeError(f"module 'jaxord' has no attribute {name!r}")
