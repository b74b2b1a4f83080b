"""Newton's method and the information matrices, on functions whose answers are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxord.engine.arrays import namespace
from jaxord.engine.solver.information import Bordered, Dense, Evaluation
from jaxord.engine.solver.linear import solve_definite
from jaxord.engine.solver.newton import Rules, Status, maximise, maximise_traced
from jaxord.engine.solver.objectives import constrained, holding, penalised

SEEDS = st.integers(0, 2**32 - 1)


def poisson(counts):
    """Σ count × θ − exp(θ), which peaks at log(count), and at −∞ for a count of zero."""

    def objective(params, members, order=2):
        means = namespace(params).exp(params)
        value = (counts[members] * params - means).sum(1)
        information = Dense(means[:, :, None] * np.eye(params.shape[1]))
        return Evaluation(value, counts[members] - means, information)

    return objective


def rosenbrock(params, members=None, order=2):
    """Its negative, which peaks at (1, 1) and is not concave."""
    xp, (a, b) = namespace(params), params.T
    gradient = xp.stack([2 * (1 - a) + 400 * a * (b - a**2), -200 * (b - a**2)], 1)
    rows = [
        xp.stack([2 - 400 * b + 1200 * a**2, -400 * a], 1),
        xp.stack([-400 * a, 200 + 0 * a], 1),
    ]
    return Evaluation(-((1 - a) ** 2) - 100 * (b - a**2) ** 2, gradient, Dense(xp.stack(rows, 1)))


def traced(objective, start, rules):
    def solve(start):
        return maximise_traced(
            lambda params: objective(params, np.arange(len(start))), start, rules
        )

    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, jax.jit(solve)(start))


DRIVERS = pytest.mark.parametrize("driver", [maximise, traced])


@DRIVERS
def test_each_member_ends_in_its_own_way(driver):
    counts = np.array([[3.0, 50], [2, 0], [np.nan, 1], [1, 1]])
    state = driver(poisson(counts), np.zeros((4, 2)), Rules())
    assert list(state.status) == [Status.CONVERGED, Status.FLAT, Status.UNDEFINED, Status.CONVERGED]
    assert_allclose(state.params[0], np.log(counts[0]), rtol=1e-12)
    assert_allclose(state.params[1, 0], np.log(2), rtol=1e-12)
    assert state.params[1, 1] < -20
    assert list(state.iterations[2:]) == [0, 0]


@DRIVERS
def test_it_climbs_where_the_function_is_not_concave(driver):
    starts = np.array([[-1.2, 1], [0, 3], [2, 9]])
    assert_allclose(driver(rosenbrock, starts, Rules()).params, 1, atol=1e-10)
    assert (driver(rosenbrock, starts, Rules(iterations=2)).status == Status.EXHAUSTED).all()


def test_both_drivers_take_the_same_steps():
    starts = np.array([[-1.2, 1], [0, 3]])
    on_host, in_jax = (one(rosenbrock, starts, Rules(iterations=7)) for one in (maximise, traced))
    assert_allclose(on_host.params, in_jax.params, rtol=1e-9)


def test_a_step_that_leaves_the_domain_is_halved():
    def objective(params, members, order):
        return Evaluation(
            (np.log(params) - params)[:, 0], 1 / params - 1, Dense(params[:, :, None] ** -2.0)
        )

    starts = np.array([[[4.0], [-1]], [[np.nan], [3]]])  # the second member needs its fallback
    assert_allclose(maximise(objective, starts).params, 1, rtol=1e-12)


def test_only_members_that_are_running_are_computed():
    asked, objective = [], poisson(np.array([[1.0], [40]]))
    maximise(
        lambda p, members, _: asked.append(list(members)) or objective(p, members), np.zeros((2, 1))
    )
    assert asked[0] == [0, 1]
    assert set(map(tuple, asked[1:])) == {(1,)}


def test_constraints_and_penalties():
    objective, start = poisson(np.array([[2.0, 8]])), np.zeros((1, 2))
    equal = constrained(objective, np.ones((2, 1)), np.zeros(2))
    assert_allclose(maximise(equal, start[:, :1]).params, np.log(5))
    first_held = holding(objective, np.array([[[1.0, 0]]]))
    assert_allclose(maximise(first_held, start).params, [[0, np.log(8)]], atol=1e-12)
    shrunk = maximise(penalised(objective, np.ones(2), np.zeros(2)), start).params
    assert_allclose(np.exp(shrunk) + shrunk, [[2, 8]])


@given(SEEDS)
def test_a_dense_solve_ignores_units_and_always_goes_uphill(seed):
    rng = np.random.default_rng(seed)
    root, units, right = rng.normal(size=(8, 4)), 10 ** rng.uniform(-3, 3, 4), rng.normal(size=4)
    definite = root.T @ root
    matrices = np.stack([definite, definite - 2 * np.diag(np.diag(definite) * [1, 0, 0, 0])])
    information = Dense(matrices * units * units[:, None])
    solved, is_definite = information.solve(np.tile((right * units)[:, None], (2, 1, 1)))
    assert list(is_definite) == [True, False]
    assert_allclose(solved[0, :, 0] * units, np.linalg.solve(definite, right), rtol=1e-8)
    assert solved[1, :, 0] @ (right * units) > 0


def test_a_dense_solve_is_the_same_in_jax():
    matrices, right = np.array([[[2.0, 1], [1, 3]], [[1, 2], [2, 1]]]), np.ones((2, 2, 1))
    with jax.enable_x64(True):
        solved = jax.vmap(lambda m, r: Dense(m[None]).solve(r[None])[0][0])(
            jnp.array(matrices), right
        )
    assert_allclose(solved, [[[2 / 5], [1 / 5]], [[1 / 3], [1 / 3]]])


@given(SEEDS)
def test_a_bordered_matrix_acts_as_its_dense_form(seed):
    rng = np.random.default_rng(seed)
    shapes = [(2, 7), (2, 6), (2, 7, 3)]
    diagonal, beside, border = (rng.uniform(-1, 1, shape) for shape in shapes)
    bordered = Bordered(diagonal + 4, beside, border, np.tile(30 * np.eye(3) + 1, (2, 1, 1)))
    dense, right, extra = Dense(bordered.dense()), rng.normal(size=(2, 10, 2)), rng.random(10)
    assert_allclose(bordered.solve(right)[0], np.linalg.solve(dense.matrix, right), atol=1e-12)
    assert_allclose(bordered.curvatures(), dense.curvatures())
    assert_allclose(bordered.plus(extra).dense(), dense.plus(extra).matrix)
    added = [one.plus_tridiagonal(diagonal, beside).dense() for one in (bordered, dense)]
    assert_allclose(*added)
    thresholds = np.linalg.inv(dense.matrix[0, :7, :7])
    assert_allclose(bordered.threshold_variances(), np.diag(thresholds))


@given(st.integers(1, 8), st.integers(0, 1000))
def test_a_traced_solve_is_that_of_numpy(size, seed):
    rng = np.random.default_rng(seed)
    roots, right = rng.normal(size=(3, size + 2, size)), rng.normal(size=(3, size, 2))
    matrices = roots.mT @ roots * np.array([1, -1, 1])[:, None, None]
    with jax.enable_x64(True):
        solved, definite = jax.jit(solve_definite)(matrices, right, 1e-7)
    assert definite.tolist() == [True, False, True]
    assert_allclose(np.asarray(solved)[::2], np.linalg.solve(matrices, right)[::2], rtol=1e-8)
