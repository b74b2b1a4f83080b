"""A file of format version 1, as the document that version 2 would hold."""

from typing import Any

Document = dict[str, Any]
_OPTIONS = {
    "ordinal": ("link", "nonparallel", "thresholds"),
    "adjacent_category": ("nonparallel",),
    "continuation_ratio": ("link", "nonparallel", "against"),
    "multinomial": ("reference",),
}


def upgraded(tagged: Document) -> Document:
    old = _untagged(tagged)
    results = _renamed(
        old,
        params="estimates",
        diverging="infinite",
        heading="direction_of_separation",
        loglik="log_likelihood",
        notes="warnings",
        steps="selection_steps",
        iterations="newton_steps",
        largest_gradient="largest_gradient",
        device="device",
    )
    results |= {
        "sample": _sample(old["census"]),
        "curves_cross": old.get("crossed", False),
        "errors": _errors(old),
        # Release 0.1.0 had no small-sample corrections, and kept nothing to make them from.
        "large_sample_only": old.get("asymptotic", True),
        "statistics": {
            name: {"text": value} if name.endswith("_method") else value
            for name, value in old["recorded"].items()
        },
    }
    return {"model": _model(old), "design": _design(old["coding"]), "results": results}


def _untagged(value: Any) -> Any:
    """Version 1 tagged each record, array, tuple, dict and number that is not finite."""
    match value:
        case {"record": _, "fields": fields}:
            return {key: _state(v) if key == "state" else _untagged(v) for key, v in fields.items()}
        case {"dict": pairs}:
            return {key: _untagged(item) for key, item in pairs}
        case {"array": inner} | {"tuple": inner} | {"float": inner}:
            return _untagged(inner)
        case dict():
            return {key: _untagged(item) for key, item in value.items()}
        case list():
            return [_untagged(item) for item in value]
    return value


def _state(value: Any) -> Any:
    match value:
        case {"dict": pairs}:
            return {"pairs": [[key, _state(item)] for key, item in pairs]}
        case {"array": items}:
            return {"array": _untagged(items)}
        case {"tuple": items} | (list() as items):
            return [_state(item) for item in items]
    return value


def _renamed(old: Document, *same: str, **new_names: str) -> Document:
    """Those of these keys that have a value."""
    names = {key: key for key in same} | new_names
    return {new: old[key] for key, new in names.items() if old.get(key) is not None}


def _model(old: Document) -> Document:
    spec = old["spec"]
    name, options = spec["name"], _renamed(spec, *_OPTIONS.get(spec["name"], ()))
    if name == "ordinal":
        options["scale"] = spec["scaled"]
    elif name == "custom":
        name, options = "fit", {"family": old["family"]}
    elif name == "choice":
        options = _renamed(spec["choice"], *spec["choice"]) | {"reference": spec["reference"]}
        options["random"] = [
            [one["name"], one["column"], one["distribution"], one["scale"]]
            for one in options["random"]
        ]
    return _renamed(old, "formula", "levels", "labels") | {
        "name": name,
        "options": options,
        "penalty": "firth" if spec["firth"] else "",
        "random_intercept_points": spec["points"],
    }


def _design(coding: Document) -> Document:
    return _renamed(coding, "formulas", "offset") | {
        "variables": {name: _variable(one) for name, one in coding["variables"].items()},
        "factors": list(map(_factor, coding["factors"])),
        "columns": list(map(_column, coding["columns"])),
        "dropped": list(map(_dropped, coding.get("aliases", ()))),
    }


def _variable(old: Document) -> Document:
    book = old.get("codebook", {})
    labels = {
        "codes": [[] if code is None else [code] for code in book.get("codes", [])],
        "labels": book.get("labels", []),
        "non_answers": book.get("non_answers", []),
        "all_answers": book.get("all_real", False),
    }
    names = {"label": "description", "low": "minimum", "high": "maximum", "codes": "whole_values"}
    return _renamed(old, "name", "levels", **names) | {"value_labels": labels}


def _factor(old: Document) -> Document:
    factor = _renamed(old, "levels", "base", "contrasts", names="column_names", state="learnt")
    return factor | {"expression": _renamed(old["expression"], "code", "variables", label="text")}


def _column(old: Document) -> Document:
    parts = [{"factor": f, "column": k, "every_level": full} for f, k, full in old["parts"]]
    column = _renamed(old, "name", "term", "centre", scale="spread", level="alternative")
    return column | {"product_of": parts}


def _dropped(old: Document) -> Document:
    parts = [{"column": column, "amount": amount} for column, amount in old["combination"]]
    return _renamed(old, "formula", "column", "constant") | {"made_of": parts}


def _sample(summary: Document) -> Document:
    later = {"subset": "", "unknown": 0, "non_answers": {}}
    return _renamed(
        later | summary,
        *("outcome", "ordered", "empty_levels", "subset", "units", "weights"),
        label="description",
        counts="level_counts",
        shares="level_shares",
        rows="rows_read",
        used="rows_fitted",
        outside="rows_outside_subset",
        unknown="rows_lacking_subset_value",
        non_answers="rows_with_non_answers",
        missing="rows_missing",
        weightless="rows_without_weight",
        nobs="observations",
        weighted_total="sum_of_weights",
    )


def _errors(old: Document) -> Document:
    errors = _renamed(old, errors="description", df="degrees_of_freedom")
    errors |= {"kind": "covariance", "covariance": _covariance(old["covariance"])}
    # Only under sampling, or with Firth's penalty, was the model's test not a likelihood ratio.
    errors["allows_for_sampling"] = "lr_df" not in old["recorded"] and not old["spec"]["firth"]
    if naive := old.get("kept_naive"):
        errors["model_based_covariance"] = {"values": naive["matrix"]}
    if corrections := old.get("kept_corrector"):
        errors["small_sample_corrections"] = _renamed(
            {"method": "Satterthwaite t"} | corrections,
            *("inflation", "kurtosis", "method"),
            df="degrees_of_freedom",
            floor="covariance_if_independent",
        )
    if draws := old["draws"]:
        names = {"params": "estimates", "ends": "infinite", "failed": "not_converged"}
        replicates = _renamed({"failed": 0} | draws, "numbers", "seed", **names)
        return errors | {"kind": "bootstrap", "replicates": replicates}
    return errors | old["pooling"] | {"kind": "imputations"} if old["pooling"] else errors


def _covariance(old: Document) -> Document:
    if "matrix" in old:
        return {"kind": "matrix", "values": old["matrix"]}
    bands = _renamed(
        old,
        diagonal="thresholds",
        beside="neighbouring_thresholds",
        border="thresholds_by_slopes",
        corner="slopes",
    )
    return {"kind": "banded information", "values": bands}
