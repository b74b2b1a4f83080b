"""The GPU beside the same machine's CPU: `python -m benchmarks.gpu [--bandwidth GB/s]`."""

import argparse
import time
from functools import partial

import jaxord as jo
from benchmarks.timing import best_time
from benchmarks.workloads import numeric
from jaxord.engine.execution.devices import choose
from jaxord.engine.solver.newton import maximise
from jaxord.estimation.starts import find_start


def whole_fit(data, formula, device):
    return lambda: jo.ordinal(formula, data, device=device).tidy().std_error[0]


def solver(data, formula, device):
    """The Newton steps alone, on a matrix that is already on the device."""
    problem = jo.ordinal(formula, data, device=device).estimate.optimum.problem
    return lambda: maximise(problem.objective(), find_start(problem)[None]).iterations[0] + 1


def replicates(count, data, formula, device):
    fit = jo.ordinal(formula, data, device=device)
    return lambda: jo.bootstrap(fit, count, seed=1).tidy().std_error[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--bandwidth",
        type=float,
        default=3350,
        help="the card's, in GB/s; an H100 SXM's by default",
    )
    parser.add_argument("--device", default="gpu:0")
    parser.add_argument(
        "--shrink", type=int, default=1, help="divide every size by this, for a quick trial"
    )
    given = parser.parse_args()
    trial = f", with every size divided by {given.shrink}" if given.shrink > 1 else ""
    print(
        f"{choose(given.device)}{trial}\n\n| work | first call, s | warm, s | target, s | CPU, s | "
        "share of bandwidth |\n|---|--:|--:|--:|--:|--:|"
    )
    for name, (rows, *shape), prepare, target in [
        ("10,000,000 × 20, frame to standard errors", (10_000_000, 20, 5), whole_fit, 1.5),
        ("its solver", (10_000_000, 20, 5), solver, 0.1),
        (
            "10,000 replicates of 5,000 × 6",
            (5000 * given.shrink, 6, 3),
            partial(replicates, 10_000 // given.shrink),
            0.3,
        ),
        (
            "1,000 replicates of 400,000 × 20",
            (400_000, 20, 5),
            partial(replicates, 1000 // given.shrink),
            3,
        ),
    ]:
        data, formula = numeric(rows // given.shrink, *shape)
        work, start = prepare(data, formula, given.device), time.perf_counter()
        work()
        first, (warm, passes) = time.perf_counter() - start, best_time(work)
        share = (
            f"{passes * len(data) * 24 * 8 / warm / (given.bandwidth * 1e9):.0%}"
            if prepare is solver
            else ""
        )
        print(
            f"| {name} | {first:.2f} | {warm:.3g} | {target} | "
            f"{best_time(prepare(data, formula, 'cpu'))[0]:.3g} | {share} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
