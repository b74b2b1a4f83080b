"""The saved form of an estimate: versioned JSON, with no pickle and no respondent's rows."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxord.data.files.writing import write_atomically
from jaxord.data.formulas.allowlist import refuse_unlisted
from jaxord.errors import DataError
from jaxord.estimation.corrections.protocol import Restated, record
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.estimators import ESTIMATORS
from jaxord.estimation.model import Model
from jaxord.estimation.storage import from_version_1
from jaxord.estimation.storage.schema import DESIGN, MODEL, RESULTS
from jaxord.estimation.uncertainty.covariance import BorderedCovariance, FullCovariance
from jaxord.models.base.family import Family
from jaxord.models.base.spec import Spec
from jaxord.models.random_intercept import RandomIntercept

FORMAT, VERSION = "jaxord model", 2
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, IndexError, SyntaxError, RecursionError)


def save(fit: Estimate, path: str | os.PathLike[str]) -> None:
    model, spec = fit.model, fit.model.spec
    for factor in model.coding.factors:
        refuse_unlisted(factor.expression, "saved", factor.context)
    corrector, size = fit.corrector, len(fit.params)
    if corrector and fit.centred_scale:  # what is kept is each tested value's own
        corrector = Restated(corrector, fit.gradient(np.eye(size)))
    corrector = record(corrector, size) if corrector else None
    naive = FullCovariance(fit.naive.matrix) if fit.naive and (fit.df or corrector) else None
    fit = replace(fit, uncertainty=replace(fit.uncertainty, corrector=corrector, naive=naive))
    fitted_by = model.estimator.penalty, model.latent.points if model.latent else 0
    names = model.formula, model.levels, model.layout.labels
    document = {
        "format": FORMAT,
        "version": VERSION,
        "model": MODEL.write((spec.name, spec.options(), *fitted_by, *names)),
        "design": DESIGN.write(model.coding),
        "results": RESULTS.write(fit),
    }
    write_atomically(path, json.dumps(document, allow_nan=False, ensure_ascii=False).encode())


def load(
    path: str | os.PathLike[str], models: Mapping[str, type[Spec]], family: Family | None
) -> Estimate:
    """`models` has every model by name, and `family` is the user's if the file needs one."""
    name = repr(os.fspath(path))
    try:
        document = json.loads(Path(path).read_bytes())
        if document["format"] != FORMAT:
            raise ValueError("it has another format")
        if document["version"] > VERSION:
            raise DataError(
                f"{name} has format version {document['version']}, from a newer jaxord. Upgrade "
                "to open it."
            )
        document = from_version_1.upgraded(document) if document["version"] == 1 else document
        return _estimate(_model(document, models, family), RESULTS.read(document["results"]))
    except DataError:
        raise
    except _DAMAGE as error:
        cause = f"{type(error).__name__}: {error}"
        raise DataError(f"{name} is not a saved jaxord model, or is damaged ({cause}).") from error


def _model(document: Any, models: Mapping[str, type[Spec]], family: Family | None) -> Model:
    name, options, penalty, points, formula, levels, labels = MODEL.read(document["model"])
    if family is None and "family" in options:
        raise DataError(
            f"The file holds the user's family {options['family']!r}, whose code is never saved. "
            "Pass it: jo.load(path, family=...)."
        )
    if family is not None and "family" not in options:
        raise DataError("The file holds a built-in model, so it takes no family=.")
    spec = models[name].from_options(len(levels), options | {"declared": family})
    coding = DESIGN.read(document["design"])
    for factor in coding.factors:
        refuse_unlisted(factor.expression, "loaded", factor.context)
    latent = RandomIntercept(points) if points else None
    model = Model(spec, coding, levels, formula, ESTIMATORS[penalty], latent)
    if tuple(model.layout.labels) != labels:
        raise ValueError("its parameters are not its model's")
    return model


def _estimate(model: Model, results: dict[str, Any]) -> Estimate:
    if results["params"].shape != (len(model.layout.labels),):
        raise ValueError("its parameters are not its model's")
    uncertainty = results["uncertainty"]
    if isinstance(uncertainty.covariance, BorderedCovariance):
        covariance = replace(uncertainty.covariance, report=model.layout.report)
        results["uncertainty"] = replace(uncertainty, covariance=covariance)
    fit = Estimate(model=model, **results)
    if not (fit.corrector and fit.centred_scale):
        return fit
    corrector = Restated(fit.corrector, fit.centred_scale.from_centres)
    return replace(fit, uncertainty=replace(fit.uncertainty, corrector=corrector))
