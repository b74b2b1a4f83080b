"""Version 2 of the saved format. The keys are the file's own, and stay when the code changes."""

from functools import partial

from jaxord.data.formulas.coding import Alias, Coding, Column
from jaxord.data.formulas.factors import Factor
from jaxord.data.formulas.parsing import Expression
from jaxord.data.formulas.variables import Variable
from jaxord.data.labels.codebook import Codebook
from jaxord.data.samples.summary import SampleSummary
from jaxord.engine.solver.information import Bordered
from jaxord.estimation.corrections.protocol import Recorded
from jaxord.estimation.storage.codecs import (
    ARRAY,
    BOOLEAN,
    INTEGER,
    NUMBER,
    STATE,
    TEXT,
    VALUE,
    VALUES,
    Codec,
    listing,
    mapping,
    optional,
    record,
    row,
    variant,
)
from jaxord.estimation.uncertainty.covariance import BorderedCovariance, FullCovariance
from jaxord.estimation.uncertainty.kinds import Bootstrap, Draws, Imputations, Uncertainty

_CODE = Codec(
    lambda code: [] if code is None else [VALUE.write(code)],
    lambda given: next(iter(listing(VALUE).read(given)), None),
)
_VALUE_LABELS = record(
    Codebook,
    {
        "codes": ("codes", listing(_CODE)),
        "labels": ("labels", listing(VALUE)),
        "non_answers": ("non_answers", listing(VALUE)),
        "all_answers": ("all_real", BOOLEAN),
    },
)
_VARIABLE = record(
    Variable,
    {
        "name": ("name", TEXT),
        "description": ("label", TEXT),
        "levels": ("levels", optional(listing(VALUE))),
        "minimum": ("low", NUMBER),
        "maximum": ("high", NUMBER),
        "whole_values": ("codes", listing(INTEGER)),
        "value_labels": ("codebook", _VALUE_LABELS),
    },
)
_EXPRESSION = record(
    Expression,
    {"text": ("label", TEXT), "code": ("code", TEXT), "variables": ("variables", listing(TEXT))},
)
_FACTOR = record(
    Factor,
    {
        "expression": ("expression", _EXPRESSION),
        "column_names": ("names", listing(TEXT)),
        "levels": ("levels", optional(listing(VALUE))),
        "base": ("base", INTEGER),
        "contrasts": ("contrasts", optional(listing(listing(NUMBER)))),
        "learnt": ("state", STATE),
    },
)
_COLUMN = record(
    Column,
    {
        "name": ("name", TEXT),
        "term": ("term", TEXT),
        "product_of": ("parts", listing(row(factor=INTEGER, column=INTEGER, every_level=BOOLEAN))),
        "centre": ("centre", NUMBER),
        "spread": ("scale", NUMBER),
        "alternative": ("level", optional(VALUE)),
    },
)
_DROPPED = record(
    Alias,
    {
        "formula": ("formula", TEXT),
        "column": ("column", INTEGER),
        "constant": ("constant", NUMBER),
        "made_of": ("combination", listing(row(column=INTEGER, amount=NUMBER))),
    },
)
DESIGN = record(
    Coding,
    {
        "variables": ("variables", mapping(_VARIABLE)),
        "factors": ("factors", listing(_FACTOR)),
        "columns": ("columns", listing(_COLUMN)),
        "formulas": ("formulas", mapping(listing(INTEGER))),
        "offset": ("offset", optional(INTEGER)),
        "dropped": ("aliases", listing(_DROPPED)),
    },
)
_SAMPLE = record(
    SampleSummary,
    {
        "outcome": ("outcome", TEXT),
        "description": ("label", TEXT),
        "ordered": ("ordered", BOOLEAN),
        "level_counts": ("counts", listing(NUMBER)),
        "level_shares": ("shares", listing(NUMBER)),
        "empty_levels": ("empty_levels", listing(VALUE)),
        "rows_read": ("rows", INTEGER),
        "rows_fitted": ("used", INTEGER),
        "subset": ("subset", TEXT),
        "rows_outside_subset": ("outside", INTEGER),
        "rows_lacking_subset_value": ("unknown", INTEGER),
        "rows_with_non_answers": ("non_answers", mapping(mapping(INTEGER))),
        "rows_missing": ("missing", mapping(INTEGER)),
        "rows_without_weight": ("weightless", INTEGER),
        "observations": ("nobs", NUMBER),
        "units": ("units", TEXT),
        "weights": ("weights", optional(TEXT)),
        "sum_of_weights": ("weighted_total", optional(NUMBER)),
    },
)
_MATRIX = record(FullCovariance, {"values": ("matrix", ARRAY)})
_BANDS = record(
    Bordered,
    {
        "thresholds": ("diagonal", ARRAY),
        "neighbouring_thresholds": ("beside", ARRAY),
        "thresholds_by_slopes": ("border", ARRAY),
        "slopes": ("corner", ARRAY),
    },
)
# The map to the reported parameters is not saved, since the model gives it.
_INFORMATION = record(partial(BorderedCovariance, report=None), {"values": ("information", _BANDS)})
_CORRECTIONS = record(
    Recorded,
    {
        "inflation": ("inflation", ARRAY),
        "degrees_of_freedom": ("df", ARRAY),
        "kurtosis": ("kurtosis", ARRAY),
        "covariance_if_independent": ("floor", ARRAY),
        "method": ("method", TEXT),
    },
)
_REPLICATES = record(
    Draws,
    {
        "estimates": ("params", ARRAY),
        "numbers": ("numbers", ARRAY),
        "infinite": ("ends", optional(ARRAY)),
        "not_converged": ("failed", INTEGER),
        "seed": ("seed", optional(INTEGER)),
    },
)
_ERRORS = {
    "covariance": ("covariance", variant({"matrix": _MATRIX, "banded information": _INFORMATION})),
    "description": ("description", TEXT),
    "degrees_of_freedom": ("df", optional(NUMBER)),
    "allows_for_sampling": ("is_sampled", BOOLEAN),
    "model_based_covariance": ("naive", optional(_MATRIX)),
    "small_sample_corrections": ("corrector", optional(_CORRECTIONS)),
}
_IMPUTATIONS = {
    "within": ("within", ARRAY),
    "between": ("between", ARRAY),
    "imputations": ("count", INTEGER),
}
_UNCERTAINTY = variant(
    {
        "covariance": record(Uncertainty, _ERRORS),
        "bootstrap": record(Bootstrap, _ERRORS | {"replicates": ("draws", _REPLICATES)}),
        "imputations": record(Imputations, _ERRORS | _IMPUTATIONS),
    }
)
_STATISTIC = Codec(
    lambda value: {"text": value} if isinstance(value, str) else NUMBER.write(value),
    lambda value: TEXT.read(value["text"]) if isinstance(value, dict) else NUMBER.read(value),
)
MODEL = row(
    name=TEXT,
    options=mapping(VALUES),
    penalty=TEXT,
    random_intercept_points=INTEGER,
    formula=TEXT,
    levels=listing(VALUE),
    labels=listing(TEXT),
)
RESULTS = record(
    dict,
    {
        "sample": ("summary", _SAMPLE),
        "estimates": ("params", ARRAY),
        "infinite": ("diverging", ARRAY),
        "direction_of_separation": ("heading", optional(ARRAY)),
        "curves_cross": ("crossed", BOOLEAN),
        "errors": ("uncertainty", _UNCERTAINTY),
        "large_sample_only": ("asymptotic", BOOLEAN),
        "log_likelihood": ("loglik", NUMBER),
        "statistics": ("recorded", mapping(_STATISTIC)),
        "warnings": ("notes", listing(TEXT)),
        "selection_steps": ("steps", listing(TEXT)),
        "newton_steps": ("iterations", INTEGER),
        "largest_gradient": ("largest_gradient", NUMBER),
        "device": ("device", TEXT),
    },
)
