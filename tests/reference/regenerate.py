"""Run the R scripts and store their output: `python -m tests.reference.regenerate [script]`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.environments import rscript
from tests import datasets

HERE = Path(__file__).parent
SCRIPTS = {
    "models": "main",
    "inference": "main",
    "surveys": "main",
    "choices": "main",
    "answers": "main",
    "rms": "rms",
    "trials": "rms",
    "brglm2": "brglm2",
}
DATA = "wvs bfi soup wine housing wages travel nhanes recs brfss"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in DATA.split():
            data = getattr(datasets, name)()
            codes = {
                key: column.cat.codes + 1
                for key, column in data.items()
                if isinstance(column.dtype, pd.CategoricalDtype)
            }
            data.assign(**codes).to_csv(Path(folder, f"{name}.csv"), index=False)
        for script in sys.argv[1:] or SCRIPTS:
            subprocess.run([rscript(SCRIPTS[script]), f"{script}.R", folder], cwd=HERE, check=True)
