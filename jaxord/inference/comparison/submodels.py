"""Whether one model is a special case of another, and under which constraints."""

import numpy as np

from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.model import Model
from jaxord.inference.comparison.embedding import Constraints, differing_rows, embedded
from jaxord.inference.parameters.wald import independent_constraints, selector

_NAME_CHECK_ROWS = 1000


def require_same_rows(fits: list[Estimate], purpose: str) -> None:
    first = fits[0]
    for other in fits[1:]:
        same = first.summary.used == other.summary.used and first.summary.nobs == other.summary.nobs
        if same and first.optimum and other.optimum:
            a, b = first.optimum.problem.sample, other.optimum.problem.sample
            same = len(a.used) != len(b.used) or np.array_equal(a.used, b.used)
            if same and not (
                np.allclose(a.weights, b.weights) and first.weighted == other.weighted
            ):
                raise DataError(f"{purpose} needs fits with the same weights.")
        if not same:
            raise DataError(
                f"{purpose} needs fits to the same rows, and these use {first.summary.used:,} and "
                f"{other.summary.used:,}, or different ones. Refit with subset=fit.used, taking "
                "the fit that has fewer."
            )
        if not _same_outcome(first, other):
            raise DataError(
                f"{purpose} needs fits of the same outcome with the same levels, and with the "
                "rows in the same order."
            )


def require_same_errors(small: Estimate, large: Estimate) -> None:
    """The test follows the larger fit's errors, so the smaller's must not ask for more."""
    if small.is_sampled and not (large.is_sampled and _keeps_clusters(small, large)):
        raise DataError(
            "lr_test needs fits with the same kind of standard errors, and the same clusters; "
            f"these are {small.uncertainty.description} and {large.uncertainty.description}."
        )


def _keeps_clusters(small: Estimate, large: Estimate) -> bool:
    if not (small.optimum and large.optimum):
        return small.df is None or small.df == large.df
    one, other = _clusters(small), _clusters(large)
    return one is None or (other is not None and _same_partition(one, other))


def _clusters(fit: Estimate) -> np.ndarray | None:
    """The cluster of each row or case."""
    sampling, unit_of = fit.problem.sampling, fit.problem.unit_of
    cluster = None if sampling is None else sampling.first_stage.cluster
    if cluster is None:
        return unit_of if fit.model.latent or fit.model.spec.random else None
    return cluster if unit_of is None else cluster[unit_of]


def _same_partition(one: np.ndarray, other: np.ndarray) -> bool:
    pairs = len(np.unique(np.c_[one, other], axis=0))
    return pairs == len(np.unique(one)) == len(np.unique(other))


def _same_groups(a: Estimate, b: Estimate) -> bool:
    """Whether two random intercepts are for the same groups, so far as that can be known."""
    if not (a.optimum and b.optimum):
        return bool(
            a.recorded.get("n_groups") == b.recorded.get("n_groups") or a.optimum or b.optimum
        )
    one, other = a.problem.unit_of, b.problem.unit_of
    assert one is not None
    assert other is not None
    return _same_partition(one, other)


def _same_outcome(a: Estimate, b: Estimate) -> bool:
    if sorted(a.summary.counts) != sorted(b.summary.counts):
        return False
    if not (a.optimum and b.optimum):
        return True
    y, other = a.optimum.problem.sample.y, b.optimum.problem.sample.y
    relabelled = np.zeros(len(a.model.levels), int)
    relabelled[y] = other
    return bool((relabelled[y] == other).all())


def constraints_within(small: Estimate, large: Estimate) -> Constraints:
    """The constraints that turn `large` into `small`."""
    constraints = None
    if small.model.layout.size < large.model.layout.size and _keeps_groups(small, large):
        constraints = _by_label(small, large)
        if constraints is None and _can_be_embedded(small.model, large.model):
            constraints = embedded(small, large)
    if constraints is None:
        raise DataError(
            f"The models are not nested: {small.model.family.name}, {small.model.formula!r}, is "
            f"not a special case of {large.model.family.name}, {large.model.formula!r}. Use "
            "jo.compare for AIC and BIC, or jo.parallel_tests for a cumulative model against the "
            "multinomial."
        )
    return constraints


def _keeps_groups(small: Estimate, large: Estimate) -> bool:
    """Whether the larger has the smaller's random intercept, if any."""
    return not small.model.latent or bool(large.model.latent and _same_groups(small, large))


def _can_be_embedded(small: Model, large: Model) -> bool:
    """Both must be models of rows, in which any random intercept acts in the same way."""
    a, b = small.spec, large.spec
    same_binary = a.levels == 2 and a.link == b.link
    acts_alike = not small.latent or a.meaning == b.meaning or same_binary
    return acts_alike and not (a.has_cases or b.has_cases)


def _same_offset(small: Estimate, large: Estimate) -> bool:
    a, b = small.model.coding, large.model.coding
    if a.offset is None or b.offset is None:
        return a.offset is b.offset
    return a.columns[a.offset].name == b.columns[b.offset].name


def _same_columns(small: Estimate, large: Estimate) -> bool:
    """Whether columns of the same name hold the same numbers, as a label alone cannot show."""
    if not (small.optimum and large.optimum):
        return True
    if not small.model.spec.has_cases and differing_rows(small, large).size:
        return False
    names = {
        column.name: k
        for k, column in enumerate(large.model.coding.columns)
        if column.level is None
    }
    own = [
        k
        for k, column in enumerate(small.model.coding.columns)
        if column.name in names and column.level is None
    ]
    few = _columns(small)[:, own]
    many = _columns(large)[:, [names[small.model.coding.columns[k].name] for k in own]]
    if few.shape != many.shape:
        return True
    return bool((np.ptp(few - many, axis=0) <= 1e-9 * np.ptp(few, axis=0)).all())


def _by_label(small: Estimate, large: Estimate) -> Constraints | None:
    """The usual case, in which the larger model only has further parameters."""
    model = small.model
    labels = large.model.spec.labels_of(model.spec, model.layout.parameters, model.levels)
    if labels is None:
        return None
    if small.model.levels != large.model.levels or not labels <= set(large.model.layout.labels):
        return None
    if not (_same_offset(small, large) and _same_columns(small, large)):
        return None
    extra = np.flatnonzero([label not in labels for label in large.model.layout.labels])
    rows = independent_constraints(selector(extra, len(large.params)), large.model.layout)
    # Fixed scores are evenly spaced, as they are at the start, and all else is fixed at zero.
    null, scores = np.zeros(len(large.params)), large.model.layout.where(kind="score")
    null[scores] = np.linspace(0, 1, len(scores) + 2)[1:-1]
    return Constraints(rows, rows @ null)


def _columns(fit: Estimate) -> np.ndarray:
    sample = fit.problem.sample
    frame, coding = sample.subsample(_NAME_CHECK_ROWS)[0], fit.model.coding
    values = coding.values(frame)
    columns = [coding.column(values, k) for k in range(1, len(coding.columns))]
    return np.column_stack([np.ones(len(frame)), *columns])
