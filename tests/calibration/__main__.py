"""The calibration grid: `python -m tests.calibration [text in a cell's name ...]`."""

import argparse
import multiprocessing
import os
import sys
from functools import partial

import pandas as pd

from tests.calibration.grid import GRID, rates


def worst(table, by):
    """For each group, the highest size and the lowest coverage among well-answered outputs."""
    answered = table[table.answered >= table.answered.max() / 2]
    columns = {}
    for kind, name in (("size", "worst size"), ("miss", "worst coverage")):
        own = answered[answered.kind == kind].groupby(by).rate
        columns[name.replace("worst", "mean")] = own.mean() if kind == "size" else 1 - own.mean()
        columns[name] = own.max() if kind == "size" else 1 - own.max()
    columns["median power"] = table[table.kind == "power"].groupby(by).rate.median()
    return pd.DataFrame(columns).to_markdown(floatfmt=".3f").replace("nan", "   ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", help="also write every rate to this file")
    given = parser.parse_args()
    cells = [cell for cell in GRID if any(name in str(cell) for name in given.names or [""])]
    work = partial(rates, runs=given.runs, faulty_runs=given.runs // 5, seed=given.seed)
    os.environ["OMP_NUM_THREADS"] = "1"  # each process has a core, and small matrices
    tables = []
    with multiprocessing.get_context("spawn").Pool(maxtasksperchild=8) as pool:
        for table in pool.imap_unordered(work, cells[::-1]):  # the slow ones first
            tables.append(table)
            print(f"{len(tables)} of {len(cells)}: {table.cell[0]}", file=sys.stderr, flush=True)
            if given.csv:
                pd.concat(tables).to_csv(given.csv, index=False)
    table = pd.concat(tables, ignore_index=True)
    failed = table[table.fails].drop(columns="fails")
    print(worst(table, "cell"), worst(table, "function"), sep="\n\n")
    judged = (table.kind != "power").sum()
    print(f"\n{len(failed)} of {judged:,} rates are over their limit, beyond Monte Carlo error.")
    if len(failed):
        raise SystemExit(failed.to_markdown(index=False, floatfmt=".3f"))


if __name__ == "__main__":
    main()
