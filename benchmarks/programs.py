"""Whole programs, and memory at scale: `python -m benchmarks.programs`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import workloads
from benchmarks.__main__ import run
from benchmarks.environments import rscript

SMALL_FIT = "import pandas as pd, sys; data = pd.read_csv(sys.argv[1]); formula = sys.argv[2]\n"
JAXORD = SMALL_FIT + "import jaxord as jo; print(jo.ordinal(formula, data))"
STATSMODELS = SMALL_FIT + (
    "from statsmodels.miscmodels.ordinal_model import OrderedModel\n"
    "print(OrderedModel.from_formula(formula, data, distr='logit').fit(method='bfgs', "
    "disp=False).summary())"
)
TIMED_FIT = """
import sys, time, psutil, pandas as pd, pyarrow.dataset, jaxord as jo
from benchmarks.timing import peak_megabytes
from benchmarks.workloads import numeric
path, formula, streamed = sys.argv[1:]
data = pyarrow.dataset.dataset(path) if streamed == "yes" else pd.read_parquet(path)
jo.ordinal(formula, numeric(50_000, 20, 5)[0])
start = time.perf_counter()
added = peak_megabytes(lambda: jo.ordinal(formula, data).tidy())
print(time.perf_counter() - start, added)
"""


def watched(command, cache):
    """A program's seconds, its peak resident megabytes, and its output."""
    # Python's own bytecode is cached, as it is for any installed package.
    settings = {"JAXORD_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            list(map(str, command)), env={**os.environ, **settings}, stdout=output
        )
        while True:
            try:
                peak = max(peak, process.memory_info().rss)
                code = process.wait(0.01)
                break
            except psutil.TimeoutExpired:
                continue
        if code:
            raise subprocess.CalledProcessError(code, command)
        seconds = time.perf_counter() - start
        output.seek(0)
        return seconds, peak / 1e6, output.read()


def new_process(folder):
    data, formula = workloads.numeric(5000, 6, 3)
    data.to_csv(path := folder / "small.csv", index=False)
    ours, theirs = (
        min(
            watched([sys.executable, "-c", program, path, formula], str(folder / "cache"))[0]
            for _ in range(6)
        )
        for program in (JAXORD, STATSMODELS)
    )
    return (
        "a new process: import, fit 5,000 × 6, print; disk cache warm",
        f"{ours:.2f} s",
        f"statsmodels {theirs:.2f} s",
        f"{ours / theirs:.2f} of its time",
    )


def report(folder):
    data, formula = workloads.brfss()
    data.to_csv(folder / "brfss.csv", index=False)
    polr = run(
        rscript("main"),
        str(Path(__file__).with_name("peers.R")),
        "MASS::polr",
        str(folder / "brfss.csv"),
        formula,
    )["seconds"]
    command = [
        sys.executable,
        "-m",
        "jaxord",
        "report",
        workloads.FILES / "heart_2020_cleaned.csv.zip",
        formula.replace("y ~", "GenHealth ~"),
    ]
    ours = watched(
        [*command, "--levels", "Poor,Fair,Good,Very good,Excellent", "-o", folder / "report.html"],
        "",
    )[0]
    return (
        "`jaxord report` on BRFSS: import, read, compile, write",
        f"{ours:.1f} s",
        f"one `MASS::polr` fit {polr:.1f} s",
        f"{ours / polr:.2f} of its time",
    )


def at_scale(folder):
    (parts := folder / "parts").mkdir()
    data, formula = workloads.numeric(4_000_000, 20, 5)
    data[:400_000].to_parquet(folder / "small.parquet")
    data.to_parquet(folder / "large.parquet")
    del data
    data = workloads.numeric(20_000_000, 20, 5)[0]
    for k in range(10):
        data[k * 2_000_000 : (k + 1) * 2_000_000].to_parquet(parts / f"{k}.parquet")
    del data
    for name, rows in [("small.parquet", 400_000), ("large.parquet", 4_000_000)]:
        seconds, added = map(
            float,
            watched([sys.executable, "-c", TIMED_FIT, folder / name, formula, "no"], "")[2].split(),
        )
        matrix, per_row = rows * 20 * 8 / 1e6, seconds / rows
        yield (
            f"memory added by a fit, {rows:,} × 20",
            f"{added:.0f} MB, {seconds:.2f} s",
            f"the design matrix, {matrix:.0f} MB",
            f"{added / matrix:.1f} of its size",
        )
    _, peak, output = watched([sys.executable, "-c", TIMED_FIT, parts, formula, "yes"], "")
    seconds = float(output.split()[0])
    yield (
        "20,000,000 × 20 streamed from Parquet",
        f"{seconds:.1f} s",
        "the in-memory time per row",
        f"{seconds / 20e6 / per_row:.1f} of that",
    )
    yield (
        "the same, the whole process's resident memory",
        f"{peak / 1000:.2f} GB",
        "",
        "",
    )


if __name__ == "__main__":
    print("| work | jaxord | against | ratio |\n|---|--:|---|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        real = [report(folder)] if (workloads.FILES / "heart_2020_cleaned.csv.zip").exists() else []
        for cells in [new_process(folder), *real, *at_scale(folder)]:
            print(f"| {' | '.join(cells)} |")
