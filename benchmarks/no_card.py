"""Plan and compile work for an H100 without one, and count what the host does meanwhile.

Each kernel is compiled for the card, which gives its memory, and run on the CPU, whose time is
then left out. Nothing here says how long a card takes.
"""

import time
import warnings
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
from jax.experimental import topologies

import jaxord as jo
from benchmarks import workloads as w
from jaxord.engine.execution import devices
from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.likelihoods import resident

MEMORY = int(0.75 * 80e9)
"""What JAX takes of the card."""


class Planned(Exception):
    """The work has reached its kernel, which is too long to run here."""


@dataclass
class Tally:
    temporaries: int = 0
    sent: int = 0
    fetched: int = 0
    trips: int = 0
    away: float = 0.0
    """Seconds in what a card would do: kernels, compiling them, and the transfers."""


class AbsentCard:
    def __init__(self):
        text = Path(__file__).with_name("h100.txtpb").read_text()
        topology = topologies.get_topology_desc(
            platform="cuda", topology="1x1x1", target_config=text
        )
        self.device, self.tally, self.stops_at, self.results = (
            topology.devices[0],
            Tally(),
            None,
            {},
        )

    @contextmanager
    def elsewhere(self):
        start = time.perf_counter()
        yield
        self.tally.away += time.perf_counter() - start

    @contextmanager
    def in_place(self):
        compiled, put = Kernel.compiled, jax.device_put

        def run(kernel, device, static, *arrays, fetch):
            with self.elsewhere(), jax.enable_x64(True):
                for_card = compiled(kernel, self.device, static, *arrays)
                self.record(for_card, arrays)
                if self.stops_at is not None and self.stops_at(kernel, static):
                    raise Planned
                result = self.results.get(for_card)
                result = result or compiled(kernel, device, static, *arrays)(*arrays)
                jax.block_until_ready(result)
                if kernel is resident._solve:  # one batch of replicates stands for the others
                    self.results[for_card] = result
            self.tally.fetched += fetch * sum(one.nbytes for one in jax.tree.leaves(result))
            self.tally.trips += fetch
            return jax.tree.map(np.asarray, result) if fetch else result

        def sent(arrays, device, **options):
            self.tally.sent += host_bytes(arrays)
            with self.elsewhere():
                return jax.block_until_ready(put(arrays, device, **options))

        def on_card(kernel, device, static, *arrays):
            with self.elsewhere():
                return compiled(kernel, self.device, static, *arrays)

        with (
            patch.object(devices.Placement, "on_cpu", False),
            patch.object(devices.Placement, "memory", lambda placement: MEMORY),
            patch.object(Kernel, "compiled", on_card),
            patch.object(Kernel, "__call__", lambda *given: run(*given, fetch=True)),
            patch.object(Kernel, "staying", lambda *given: run(*given, fetch=False)),
            patch.object(jax, "device_put", sent),
        ):
            yield

    def record(self, executable, arrays):
        memory = executable.memory_analysis()
        needed = memory.temp_size_in_bytes + memory.output_size_in_bytes
        self.tally.temporaries = max(self.tally.temporaries, needed - memory.alias_size_in_bytes)
        self.tally.sent += host_bytes(arrays)

    def measured(self, work, stops_at=None):
        """The tally and the host's seconds, from a second run unless it `stops_at` a kernel."""
        self.stops_at = stops_at
        for _ in range(1 if stops_at else 2):
            self.tally, start = Tally(), time.perf_counter()
            with suppress(Planned):
                work()
            seconds = time.perf_counter() - start - self.tally.away
        self.stops_at = None
        return self.tally, seconds


def host_bytes(arrays):
    return sum(one.nbytes for one in jax.tree.leaves(arrays) if not isinstance(one, jax.Array))


def fitted(data, model=jo.ordinal, **options):
    return model(data[1], data[0], **options)


def whole(data, model=jo.ordinal, **options):
    return lambda: fitted(data, model, **options).tidy()


def of_fit(function, data, *arguments, model=jo.ordinal, **options):
    return partial(function, fitted(data, model), *arguments, **options)


def at_a_pass(kernel, static):
    return isinstance(static, tuple) and getattr(static[0], "__name__", "") == "block_sums"


def cases():
    """Each name, with a function that gives the work, and any kernel at which to stop."""
    small, large = w.numeric(5000, 6, 3), partial(w.numeric, 400_000, 20, 5)
    design = jo.SurveyDesign(weights="weight", strata="stratum", psu="psu")
    choices = partial(whole, w.choices(2000, 4, 3), jo.choice, case="case", alternative="option")
    data, names = w.exposures(5000, 6, 3, 64), [f"e{k}" for k in range(64)]
    yield "10,000,000 × 20 (1,680 MB)", lambda: whole(w.numeric(10_000_000, 20, 5))
    yield "10,000 replicates of 5,000 × 6", lambda: of_fit(jo.bootstrap, small, 10_000, seed=1)
    yield "1,000 replicates of 400,000 × 20", lambda: of_fit(jo.bootstrap, large(), 1000, seed=1)
    yield "robust errors, 400,000 × 20", lambda: whole(large(), robust=True)
    yield (
        "stratified clusters, 400,000 × 20",
        lambda: whole(w.survey(400_000, 20, 5), design=design),
    )
    yield "1,500-level factor, 200,000 rows", lambda: whole(w.factors(200_000, 4, [1500], 5))
    yield "Brant, 5,000 × 6", lambda: of_fit(jo.brant, small)
    yield "effects, 5,000 × 6", lambda: of_fit(jo.effects, small)
    yield "Firth, 5,000 × 6", lambda: whole(small, penalty="firth")
    yield "scan of 64 exposures, 5,000 × 6", lambda: of_fit(jo.scan, data, names)
    yield "128 simulated runs", lambda: of_fit(jo.simulation_study, small, 500, runs=128, seed=1)
    yield "random intercept", lambda: whole(w.grouped(2000, 6, 4, 20), random_intercept="group")
    yield "conditional logit", choices
    yield "mixed logit", partial(choices, random={"x1": "normal"}, draws=32)
    yield (
        "at the limit: multinomial, 100 levels, 1,000,000 × 95",
        lambda: whole(w.numeric(1_000_000, 95, 100), jo.multinomial),
        at_a_pass,
    )
    yield "at the limit: 4,999 columns", lambda: whole(w.numeric(10_000, 4999, 5)), at_a_pass
    yield (
        "at the limit: two 2,000-level factors, 1,000,000 rows",
        lambda: whole(w.factors(1_000_000, 4, [2000, 2000], 5)),
        at_a_pass,
    )
    yield (
        "1,000 replicates of a 64-level multinomial, 5,000 × 6",
        lambda: of_fit(jo.bootstrap, w.numeric(5000, 6, 64), 1000, model=jo.multinomial, seed=1),
        at_a_pass,
    )


def main(chosen):
    warnings.simplefilter("ignore", jo.FitWarning)
    card = AbsentCard()
    print("| work | temporaries, MB | sent, MB | fetched, MB | round trips | host, s |")
    print("|---|--:|--:|--:|--:|--:|")
    with card.in_place():
        for name, prepare, *stop in cases():
            if any(text in name for text in chosen or [""]):
                tally, seconds = card.measured(prepare(), *stop)
                moved = f"{tally.sent / 1e6:,.1f} | {tally.fetched / 1e6:,.1f} | {tally.trips}"
                rest = " | | |" if stop else f"{moved} | {seconds:.3f}"
                print(f"| {name} | {tally.temporaries / 1e6:,.0f} | {rest} |", flush=True)
