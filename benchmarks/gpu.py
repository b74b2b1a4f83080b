"""A GPU beside the same machine's CPU: `python -m benchmarks.gpu [--no-card]`."""

import argparse
import time
from functools import partial

import jax
import numpy as np

import jaxord as jo
from benchmarks.timing import best_time
from benchmarks.workloads import numeric
from jaxord.engine.execution.devices import choose


def whole_fit(data, formula, device):
    return lambda: jo.ordinal(formula, data, device=device).tidy()[["estimate", "std_error"]]


def replicates(count, data, formula, device):
    fit = jo.ordinal(formula, data, device=device)
    return lambda: jo.bootstrap(fit, count, seed=1).replicates


def timed(work):
    """The first call's seconds and its numbers, and a warm call's seconds."""
    start = time.perf_counter()
    numbers = work().to_numpy()
    first = time.perf_counter() - start
    return first, numbers, first if first > 20 else best_time(lambda: len(work()))[0]


def on_a_card(device, shrink):
    trial = f", with every size divided by {shrink}" if shrink > 1 else ""
    print(f"{choose(device)}{trial}\n")
    print("| work | first call, s | warm, s | CPU, s | largest difference |\n|---|--:|--:|--:|--:|")
    for name, (rows, *shape), prepare in [
        ("10,000,000 × 20, frame to standard errors", (10_000_000 // shrink, 20, 5), whole_fit),
        ("10,000 replicates of 5,000 × 6", (5000, 6, 3), partial(replicates, 10_000 // shrink)),
        ("1,000 replicates of 400,000 × 20", (400_000 // shrink, 20, 5), partial(replicates, 1000)),
    ]:
        data, formula = numeric(rows, *shape)
        first, numbers, warm = timed(prepare(data, formula, device))
        print(f"| {name} | {first:.2f} | {warm:.3g} |", end="", flush=True)
        _, expected, on_cpu = timed(prepare(data, formula, "cpu"))
        print(f" {on_cpu:.3g} | {np.abs(numbers - expected).max():.0e} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu:0")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes, for a quick trial")
    parser.add_argument(
        "--no-card",
        nargs="*",
        metavar="NAME",
        help="compile for an H100, and count the host's work",
    )
    given = parser.parse_args()
    if given.no_card is None:
        return on_a_card(given.device, given.shrink)
    jax.config.update("jax_platforms", "cpu")
    from benchmarks import no_card

    return no_card.main(given.no_card)


if __name__ == "__main__":
    main()
