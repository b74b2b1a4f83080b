"""scikit-learn classifiers. As that ecosystem expects, classes are sorted and slopes are shrunk."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import narwhals
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from jaxord.api.options import one_of
from jaxord.data.coding import learn_coding
from jaxord.data.formula import Expression
from jaxord.data.names import listed
from jaxord.engine.devices import choose
from jaxord.errors import DataError
from jaxord.estimation.fitting import estimate, pose_frame
from jaxord.estimation.matrices import matrix_of
from jaxord.estimation.model import Model
from jaxord.families.catalogue import Spec
from jaxord.families.links import LINKS
from jaxord.families.protocol import MAIN
from jaxord.inference.predict import probabilities

__all__ = ["MultinomialClassifier", "OrdinalClassifier"]


def _frame(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x, columns=[f"x{k}" for k in range(x.shape[1])], copy=False)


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

    def _spec(self) -> Spec:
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
        weights = _check_sample_weight(sample_weight, x, ensure_non_negative=True)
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
        model = Model(self._spec(), coding, tuple(range(len(self._present))), "")
        problem = pose_frame(model, frame, position[codes[kept]], choose()).reweighted(
            weights[kept]
        )
        self._estimate = replace(estimate(replace(problem, ridge=self.alpha)), optimum=None)
        params, layout = self._estimate.params, model.layout
        self.coef_ = params[layout.where(kind="coefficient")].reshape(x.shape[1], -1).T
        setattr(self, self._constants, params[layout.where(column=0)])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        found = self._estimate
        p = np.zeros((len(x), len(self.classes_)))
        p[:, self._present] = probabilities(
            found, matrix_of(found.model.coding, _frame(x), found.placement)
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

    def _spec(self) -> Spec:
        return Spec("ordinal", one_of("link", self.link, list(LINKS)))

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

    def _spec(self) -> Spec:
        return Spec("multinomial")
