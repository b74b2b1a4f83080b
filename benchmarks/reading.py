"""Reading text files, beside pandas and pyarrow: `python -m benchmarks.reading`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from benchmarks.programs import watched

PROGRAM = """
import sys, time, pandas as pd, pyarrow.csv as arrow, jaxord as jo
from benchmarks.timing import peak_megabytes
path, reader, *columns = sys.argv[1:]
read = {
    "jaxord": lambda path: jo.read(path, columns or None),
    "pandas": lambda path: pd.read_csv(path, usecols=columns or None),
    "pyarrow": lambda path: arrow.read_csv(
        path, convert_options=arrow.ConvertOptions(include_columns=columns)
    ).to_pandas(),
}[reader]
read(path.replace(".csv", " head.csv"))
start = time.perf_counter()
added = peak_megabytes(lambda: read(path))
print(time.perf_counter() - start, added)
"""
READERS = ("jaxord", "pandas", "pyarrow")


def write(path, frame, times=1):
    table = pyarrow.Table.from_pandas(frame.add_prefix("v"))
    pyarrow.csv.write_csv(pyarrow.concat_tables([table] * times), path)
    pyarrow.csv.write_csv(table[:2], str(path).replace(".csv", " head.csv"))
    return path


def cases(folder):
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.integers(1, 6, (200, 5000)))
    yield "200 × 5,000 numbers", write(folder / "a.csv", numbers), []
    yield "three of its columns", folder / "a.csv", ["v3", "v17", "v4000"]
    words = pd.DataFrame(rng.choice(["Agree", "Neither", "Disagree"], (200, 5000)))
    yield "200 × 5,000 words", write(folder / "b.csv", words), []
    tall = pd.DataFrame(rng.normal(size=(100_000, 40)).round(5))
    yield "500,000 × 40 numbers", write(folder / "c.csv", tall, 5), []
    yield "two columns of 1 GB", write(folder / "d.csv", tall, 30), ["v3", "v17"]


if __name__ == "__main__":
    print(f"| file | {' | '.join(f'{name}, s | MB' for name in READERS)} |\n|---|{'--:|' * 6}")
    with tempfile.TemporaryDirectory() as name:
        for title, path, columns in cases(Path(name)):
            cells = [title]
            for reader in READERS:
                output = watched([sys.executable, "-c", PROGRAM, path, reader, *columns], "")[2]
                seconds, added = map(float, output.split())
                cells += [f"{seconds:.2f}", f"{added:.0f}"]
            print(f"| {' | '.join(cells)} |", flush=True)
