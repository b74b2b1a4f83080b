"""scikit-learn classifiers. As that ecosystem expects, classes are sorted and slopes are shrunk."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import narwhals
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from jaxord.data.formulas.coding import learn_coding
from jaxord.data.formulas.parsing import Expression
from jaxord.engine.execution.devices import choose
from jaxord.errors import DataError
from jaxord.estimation.estimators import MAXIMUM_LIKELIHOOD, Ridge
from jaxord.estimation.fitting import fit_problem, frame_problem
from jaxord.estimation.matrices import matrix_of
from jaxord.estimation.model import Model
from jaxord.inference.effects.predict import probabilities
from jaxord.messages import listed
from jaxord.models.base.family import MAIN
from jaxord.models.base.spec import Spec
from jaxord.models.cumulative import Ordinal
from jaxord.models.multinomial import Multinomial

__all__ = ["MultinomialClassifier", "OrdinalClassifier"]


def _frame(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x, columns=[f"x{k}" for k in range(x.shape[1])], copy=False)


def _weights(given: Any, rows: int) -> np.ndarray:
    if given is None or np.isscalar(given):
        given = np.full(rows, 1.0 if given is None else given)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,) or (weights < 0).any():
        raise DataError(f"sample_weight must hold {rows:,} numbers, none of them negative.")
    if not weights.any():
        raise DataError("sample_weight is zero in every row; at least one must be non-zero.")
    return np.asarray(weights)


def _declared_order(y: Any) -> list[Any] | None:
    """The categories of an ordered categorical, which scikit-learn's checks would discard."""
    column = y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y
    kind = getattr(column, "dtype", None)
    if isinstance(kind, pd.CategoricalDtype):
        return list(kind.categories) if kind.ordered else None
    series = narwhals.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, narwhals.Series) and isinstance(series.dtype, narwhals.Enum):
        return list(series.dtype.categories)
    return None


class _Classifier(ClassifierMixin, BaseEstimator):
    _constants: ClassVar[str]
    alpha: float

    def _spec(self, levels: int) -> Spec:
        raise NotImplementedError

    def _order(self, declared: Any) -> np.ndarray:
        """The positions in `classes_` from lowest to highest, given any order that y `declared`."""
        return np.arange(len(self.classes_))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Maximise the log-likelihood less ½ `alpha` × the sum of the squared slopes."""
        declared = _declared_order(y)
        x, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        if not self.alpha >= 0:
            raise DataError(f"alpha must not be negative; got {self.alpha!r}.")
        weights = _weights(sample_weight, len(x))
        self.classes_, codes = np.unique(y, return_inverse=True)
        kept, order = weights > 0, self._order(declared)
        self._present = order[np.isin(order, codes[kept])]
        if len(self._present) < 2:
            raise DataError(
                "y needs at least two classes with positive weight, but has one class or none."
            )
        position = np.zeros(len(order), np.int32)
        position[self._present] = np.arange(len(self._present))
        frame = _frame(x if kept.all() else x[kept])
        coding = learn_coding({MAIN: [(Expression.column(name),) for name in frame]}, frame)[0]
        count, estimator = (
            len(self._present),
            Ridge(self.alpha) if self.alpha else MAXIMUM_LIKELIHOOD,
        )
        model = Model(self._spec(count), coding, tuple(range(count)), "", estimator)
        problem = frame_problem(model, frame, position[codes[kept]], choose()).reweighted(
            weights[kept]
        )
        self._estimate = replace(fit_problem(problem), optimum=None)
        params, layout = self._estimate.params, model.layout
        self.coef_ = params[layout.where(kind="coefficient")].reshape(x.shape[1], -1).T
        setattr(self, self._constants, params[layout.where(column=0)])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        estimate = self._estimate
        p = np.zeros((len(x), len(self.classes_)))
        p[:, self._present] = probabilities(
            estimate, matrix_of(estimate.model.coding, _frame(x), estimate.placement)
        )
        return p

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])


class OrdinalClassifier(_Classifier):
    """The cumulative model, P(Y ≤ k) = F(θk − xβ). After `fit` it has `coef_` and `thresholds_`.

    Args:
        alpha: The ridge penalty on the slopes, which keeps them finite for separable data.
        link: As in `jo.ordinal`.
        levels: The classes, lowest first. By default they follow an ordered categorical's own
            order, and are otherwise sorted.
    """

    _constants = "thresholds_"

    def __init__(self, alpha: float = 1e-3, link: str = "logit", levels: Any = None) -> None:
        self.alpha, self.link, self.levels = alpha, link, levels

    def _spec(self, levels: int) -> Spec:
        return Ordinal(levels, self.link)

    def _order(self, declared: Any) -> np.ndarray:
        levels = declared if self.levels is None else list(self.levels)
        if levels is None:
            return super()._order(declared)
        if strays := [one for one in self.classes_.tolist() if one not in levels]:
            raise DataError(f"y holds {listed(strays)}, which is not in levels.")
        return np.argsort([levels.index(one) for one in self.classes_.tolist()])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags


class MultinomialClassifier(_Classifier):
    """The multinomial logit. `coef_` and `intercept_` compare each later class with the first.

    Args:
        alpha: The ridge penalty on the slopes, which keeps them finite for separable data.
    """

    _constants = "intercept_"

    def __init__(self, alpha: float = 1e-3) -> None:
        self.alpha = alpha

    def _spec(self, levels: int) -> Spec:
        return Multinomial(levels)
