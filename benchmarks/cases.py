"""What is timed. `ours(data, formula)` returns the function to time, which returns the answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
from scipy import stats

import jaxord as jo
from benchmarks import workloads as w
from benchmarks.python_peers import DRAWS, LOOPED


@dataclass(frozen=True)
class Case:
    name: str
    data: Callable
    ours: Callable
    peers: tuple[str, ...] = ()
    agreement: float = 1e-6
    """The relative difference allowed between the answers."""


PEER_SHARES = {
    "ordinal::confint one slope": 1 / 20,
    "nnet::multinom 100 replicates": 1 / 20,
    "ordinal::clm 100 replicates": 1 / 20,
    "edi-kernels replicates": LOOPED / 2000,
    "edi-kernels exposures": LOOPED / 1000,
}
"""The part of the work that a peer is given, where all of it would take long."""


def fit(model=jo.ordinal, answer=lambda fit: fit.loglik, **options):
    def work(data, formula):
        fitted = model(formula, data, **options)
        fitted.tidy()
        return answer(fitted)

    return lambda data, formula: partial(work, data, formula)


def of_fit(function, model=jo.ordinal, **options):
    return lambda data, formula: partial(function, model(formula, data, **options))


def brant(fitted):
    jo.brant(fitted)
    return lambda: jo.cutpoint_fits(fitted).query("term == 'x0'").estimate.sum()


def spread(label):
    return lambda fitted: jo.bootstrap(fitted, 2000, seed=1).replicates[label].std()


def scan(fitted, count=1000):
    return jo.scan(fitted, [f"e{k}" for k in range(count)]).estimate[:LOOPED].abs().sum()


def counting(data, formula):
    return lambda: len(data.value_counts())


def assumed(work):
    """From a truth in which the first slope has 90% power at about 1,000 rows."""

    def prepare(data, formula):
        names = list(data)[:-1]
        predictors, params = dict.fromkeys(names, stats.norm()), dict.fromkeys(names, 0.19)
        levels = dict.fromkeys(range(data.y.nunique()), 1)
        truth = jo.assume(jo.ordinal, formula, predictors=predictors, params=params, levels=levels)
        return partial(work, truth)

    return prepare


def study(truth):
    return jo.simulation_study(truth, 1000, runs=2000, seed=1).sd["x0"]


def size(truth):
    return jo.sample_size(truth, "x0", seed=1).n


def polars(data, formula):
    import polars

    return fit()(polars.from_pandas(data), formula)


def fifty_formulas(data, formula):
    names = list(data)[:-1]
    formulas = [f"y ~ {' + '.join(names[k % 7 : k % 7 + 3 + k % 11])}" for k in range(50)]
    return lambda: sum(jo.ordinal(one, data).tidy().estimate[0] for one in formulas)


def on_arrays(work):
    """`work` takes the core's model, x and y."""

    def prepare(data, formula):
        jax.config.update("jax_enable_x64", True)
        x, y = data.drop(columns="y").to_numpy(), data.y.to_numpy() - 1
        return partial(work, jo.core.Ordinal(levels=data.y.nunique()), x, y)

    return prepare


def core_fit(model, x, y):
    return float(jo.core.fit(model, x, y).loglik)


def jitted(data, formula):
    """With the arrays already JAX's."""
    model, x, y = on_arrays(core_fit)(data, formula).args
    work, arrays = jax.jit(partial(jo.core.fit, model)), jax.device_put((x, y))
    return lambda: float(work(*arrays).loglik)


@jax.jit
def _simulated_slopes(model, x, y):
    truth = jo.core.fit(model, x, y).params

    def study(key):
        return jo.core.fit(model, x, jo.core.sample(key, model, truth, x)).params[0]

    return jax.vmap(study)(jax.random.split(jax.random.key(1), 2000))


def core_study(model, x, y):
    return float(_simulated_slopes(model, x, y).std())


LARGE, SMALL = partial(w.numeric, 400_000, 20, 5), partial(w.numeric, 5000, 6, 3)
TINY = partial(w.numeric, 500, 6, 3)  # brglm2 takes many minutes on 5,000 rows
FASTEST, EDI = ("edi-kernels", "rms::lrm"), ("edi-kernels", "edi-kernels Newton")
SKLEARN = ("scikit-learn newton-cholesky",)
STRATIFIED = jo.SurveyDesign(weights="weight", strata="stratum", psu="psu")
FAY = jo.SurveyDesign(weights="NWEIGHT", replicate_weights="BRRWT", method="fay", rho=0.5)
FAMILIES = {
    "probit": (
        fit(link="probit"),
        ("edi-kernels probit", "ordinal::clm probit"),
    ),
    "cloglog": (
        fit(link="cloglog"),
        ("edi-kernels cloglog", "ordinal::clm cloglog"),
    ),
    "cauchit": (fit(link="cauchit"), ("edi-kernels cauchit", "rms::orm cauchit")),
    "partial, 2 terms free": (fit(nonparallel=["x0", "x1"]), ("ordinal::clm partial",)),
    "generalized": (fit(nonparallel=True), ("ordinal::clm free",)),
    "scale": (fit(scale="~ x1 + x3"), ("ordinal::clm scale",)),
    "equidistant": (fit(thresholds="equidistant"), ("ordinal::clm equidistant",)),
    "adjacent-category": (fit(jo.adjacent_category), ("edi-kernels adjacent",)),
    "continuation-ratio": (
        fit(jo.continuation_ratio, against="higher"),
        ("edi-kernels continuation", "stats::glm stages"),
    ),
    "stereotype": (fit(jo.stereotype), ("edi-kernels stereotype",)),
}
firth_multinomial = fit(jo.multinomial, lambda fitted: fitted.params["2: x1"], penalty="firth")
firth_adjacent = fit(jo.adjacent_category, lambda fitted: fitted.params["x1"], penalty="firth")

CASES = [
    Case(
        "ordinal, 400,000 × 20",
        LARGE,
        fit(),
        (*EDI, "rms::lrm"),
    ),
    Case(
        "ordinal, BRFSS",
        w.brfss,
        fit(),
        FASTEST,
    ),
    Case(
        "ordinal, 5,000 × 6",
        SMALL,
        fit(),
        (*EDI, "ordinal::clm"),
    ),
    Case(
        "multinomial, 400,000 × 20",
        LARGE,
        fit(jo.multinomial),
        SKLEARN,
    ),
    Case(
        "multinomial, BRFSS",
        w.brfss,
        fit(jo.multinomial),
        SKLEARN,
    ),
    Case(
        "multinomial, 5,000 × 6",
        SMALL,
        fit(jo.multinomial),
        (*SKLEARN, "nnet::multinom"),
    ),
    Case(
        "Brant, 400,000 × 20",
        LARGE,
        of_fit(brant),
        ("stats::glm.fit cutpoints",),
    ),
    *(
        Case(
            f"{name}, 400,000 × 20",
            LARGE,
            *rest,
        )
        for name, rest in FAMILIES.items()
    ),
    *(
        Case(
            f"{name}, 5,000 × 6",
            SMALL,
            *rest,
        )
        for name, rest in FAMILIES.items()
    ),
    Case(
        "20,000 levels, 60,000 × 8",
        partial(w.numeric, 60_000, 8, 20_000),
        fit(),
        ("rms::orm",),
    ),
    Case("Firth multinomial, 500 × 6", TINY, firth_multinomial, ("brglm2::brmultinom",), 1e-4),
    Case("Firth adjacent-category, 500 × 6", TINY, firth_adjacent, ("brglm2::bracl",), 1e-4),
    Case("Firth multinomial, 400,000 × 20", LARGE, firth_multinomial),
    Case(
        "term_tests, 400,000 × 20",
        LARGE,
        of_fit(lambda fitted: jo.term_tests(fitted).statistic.sum()),
        ("ordinal::drop1",),
    ),
    Case(
        "profile intervals, 400,000 × 20",
        LARGE,
        of_fit(lambda fitted: fitted.tidy(interval="profile").conf_low[0]),
        ("ordinal::confint one slope",),
        1e-4,
    ),
    Case(
        "effects, 5,000 × 6",
        SMALL,
        of_fit(lambda fitted: jo.effects(fitted).estimate[3]),
        ("marginaleffects::avg_slopes",),
        1e-4,
    ),
    Case("effects, 400,000 × 20", LARGE, of_fit(lambda fitted: jo.effects(fitted).estimate[0])),
    Case(
        "2,000 bootstrap replicates, 5,000 × 6",
        SMALL,
        of_fit(spread("x0")),
        ("edi-kernels replicates",),
        0.2,
    ),
    Case(
        "the same, multinomial",
        SMALL,
        of_fit(spread("2: x0"), jo.multinomial),
        ("nnet::multinom 100 replicates",),
        0.25,
    ),
    Case(
        "the same, partial",
        SMALL,
        of_fit(spread("x0"), nonparallel=["x1"]),
        ("ordinal::clm 100 replicates",),
        0.25,
    ),
    Case(
        "scan of 1,000 exposures, 5,000 × 6",
        partial(w.exposures, 5000, 6, 3, 1000),
        of_fit(scan),
        ("edi-kernels exposures",),
        0.02,
    ),
    Case(
        "scan of 100 exposures, robust errors",
        partial(w.exposures, 5000, 6, 3, 100),
        of_fit(partial(scan, count=100), robust=True),
    ),
    Case(
        "2,000 simulated runs, 1,000 × 4",
        partial(w.numeric, 1000, 4, 3),
        of_fit(lambda fitted: jo.simulation_study(fitted, runs=2000, seed=1).sd["x0"]),
        ("edi-kernels runs",),
        0.08,
    ),
    Case(
        "2,000 simulated runs from stated normals", partial(w.numeric, 1000, 4, 3), assumed(study)
    ),
    Case("sample_size near 1,000 × 4", partial(w.numeric, 1000, 4, 3), assumed(size)),
    Case(
        "stratified clusters, 400,000 × 20",
        partial(w.survey, 400_000, 20, 5),
        fit(answer=lambda fitted: fitted.params["x1"], design=STRATIFIED),
        ("survey::svyolr",),
        2e-3,
    ),
    Case(
        "the same design, multinomial",
        partial(w.survey, 400_000, 20, 5),
        fit(jo.multinomial, design=STRATIFIED),
    ),
    Case(
        "RECS, 96 replicate weights",
        w.recs,
        fit(answer=lambda fitted: fitted.params["size"], design=FAY),
        ("survey::svyolr replicates",),
        2e-3,
    ),
    Case(
        "conditional logit, 100,000 cases",
        partial(w.choices, 100_000, 4, 6),
        fit(jo.choice, case="case", alternative="option"),
        ("mlogit::mlogit",),
    ),
    Case(
        f"mixed logit, electricity, {DRAWS} draws",
        w.electricity,
        fit(
            jo.choice,
            case="chid",
            alternative="alt",
            constants=False,
            panel="id",
            draws=DRAWS,
            random=dict.fromkeys(w.ELECTRICITY, "normal"),
        ),
        ("xlogit", "jaxlogit"),
        0.01,
    ),
    Case(
        "random intercept, 5,000 × 6",
        partial(w.grouped, 5000, 6, 4, 20),
        fit(random_intercept="group"),
        ("edi-kernels clmm", "edi-kernels glmm"),
        1e-4,
    ),
    Case(
        "random intercept, 50,000 × 6",
        partial(w.grouped, 50_000, 6, 4, 20),
        fit(random_intercept="group"),
        ("edi-kernels clmm", "edi-kernels glmm"),
        1e-4,
    ),
    Case(
        "100-level factor, 200,000 rows",
        partial(w.factors, 200_000, 4, [100], 5),
        fit(),
        FASTEST,
    ),
    Case(
        "400-level factor, 100,000 rows",
        partial(w.factors, 100_000, 4, [400], 5),
        fit(),
        FASTEST,
    ),
    Case("1,500-level factor, 200,000 rows", partial(w.factors, 200_000, 4, [1500], 5), fit()),
    Case("the same without the factor", partial(w.numeric, 200_000, 4, 5), fit()),
    Case(
        "200 columns, 50,000 rows",
        partial(w.numeric, 50_000, 200, 5),
        fit(),
        FASTEST,
    ),
    Case(
        "30 levels, 200,000 × 20",
        partial(w.numeric, 200_000, 20, 30),
        fit(),
        ("edi-kernels", "rms::orm"),
    ),
    Case(
        "sorted rows, 300,000 × 12",
        partial(w.sorted_rows, 300_000, 12, 4),
        fit(),
        FASTEST,
    ),
    Case(
        "all categorical, 500,000 rows",
        partial(w.factors, 500_000, 0, [2, 3, 4, 6, 8], 5),
        fit(),
        FASTEST,
    ),
    Case(
        "counting their patterns in pandas",
        partial(w.factors, 500_000, 0, [2, 3, 4, 6, 8], 5),
        counting,
    ),
    Case(
        "Polars input, 400,000 × 20",
        LARGE,
        polars,
        FASTEST[:1],
    ),
    Case("50 formulas, 5,000 rows", partial(w.numeric, 5000, 20, 3), fifty_formulas),
    Case("ordinal, 4,000,000 × 20", partial(w.numeric, 4_000_000, 20, 5), fit()),
    Case(
        "core.fit, 400,000 × 20",
        LARGE,
        on_arrays(core_fit),
        FASTEST,
    ),
    *(
        Case(f"core.fit under jit, {rows:,} × 4", partial(w.numeric, rows, 4, 3), jitted, EDI)
        for rows in (1000, 200)
    ),
    Case(
        "core.fit of 2,000 data sets, 1,000 × 4",
        partial(w.numeric, 1000, 4, 3),
        on_arrays(core_study),
        ("edi-kernels runs",),
        0.08,
    ),
]
