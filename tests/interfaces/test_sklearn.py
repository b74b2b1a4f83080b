"""The classifiers keep scikit-learn's conventions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxord as jo
from jaxord.sklearn import MultinomialClassifier, OrdinalClassifier
from tests import datasets

DATA = datasets.synthetic()
X = DATA[["x", "z"]]


@parametrize_with_checks([OrdinalClassifier(), MultinomialClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_ridge_is_scikit_learns():
    ours, theirs = (
        MultinomialClassifier(alpha=20).fit(X, DATA.y > 2),
        LogisticRegression(C=1 / 20, tol=1e-12, solver="newton-cholesky").fit(X, DATA.y > 2),
    )
    assert_allclose(
        np.r_[ours.coef_[0], ours.intercept_], np.r_[theirs.coef_[0], theirs.intercept_], atol=1e-8
    )


def test_levels_give_the_order():
    words = ["low", "mid", "high", "top"]
    model = OrdinalClassifier(alpha=0, levels=words).fit(X, np.array(words)[DATA.y - 1])
    assert_allclose(
        model.predict_proba(X), jo.ordinal("y ~ x + z", DATA).predict()[[3, 1, 2, 4]], atol=1e-9
    )


@pytest.mark.parametrize("classifier", [OrdinalClassifier, MultinomialClassifier])
def test_separable_data_in_a_pipeline(classifier):
    assert (
        cross_val_score(
            make_pipeline(StandardScaler(), classifier()), X, np.digitize(X.x, [-0.5, 0.5])
        ).min()
        > 0.95
    )
