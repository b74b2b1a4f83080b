"""The links against SciPy's distributions, far into both tails."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from jaxord.models.links import FAR, LINKS

DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}
COMPILED = {
    name: jax.jit(jax.value_and_grad(link.log_between, (0, 1))) for name, link in LINKS.items()
}
pytestmark = pytest.mark.parametrize("name", LINKS)


def between(name, lower, upper):
    with jax.enable_x64(True):
        return jax.tree.map(float, COMPILED[name](np.float64(lower), np.float64(upper)))


@given(st.floats(-40, 40))
def test_tails_and_their_slopes(name, x):
    distribution = DISTRIBUTIONS[name]
    for (value, slopes), expected, side in [
        (between(name, -FAR, x), distribution.logcdf(x), 1),
        (between(name, x, FAR), distribution.logsf(x), 0),
    ]:
        assert_allclose(value, expected, rtol=1e-10, atol=1e-15)
        assert np.isfinite(slopes).all()
        if expected > -1e4:  # beyond that SciPy's two logarithms cancel
            assert_allclose(
                abs(slopes[side]), np.exp(distribution.logpdf(x) - expected), rtol=1e-9, atol=1e-15
            )


@given(st.floats(-40, 40), st.floats(0.01, 5))
def test_intervals(name, lower, width):
    distribution, upper = DISTRIBUTIONS[name], lower + width
    near, far = (
        (distribution.logcdf(upper), distribution.logcdf(lower))
        if lower < 0
        else (distribution.logsf(lower), distribution.logsf(upper))
    )
    assert_allclose(between(name, lower, upper)[0], near + np.log(-np.expm1(far - near)), rtol=1e-9)


def test_crossed_bounds_have_no_probability(name):
    assert np.isnan(between(name, 1.0, 0.5)[0])


def test_quantile_inverts_the_distribution(name):
    p = np.array([1e-9, 0.2, 0.5, 0.97])
    assert_allclose(DISTRIBUTIONS[name].cdf(LINKS[name].quantile(p)), p, rtol=1e-6)
