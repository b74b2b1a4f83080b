"""R and its packages, from conda-forge. They need different R versions, so there are three."""

import os
import shutil
import subprocess
from pathlib import Path

PACKAGES = {
    "main": (
        "r-base>=4.5 r-ordinal r-vgam r-mass r-nnet r-survey r-marginaleffects r-mlogit "
        "r-sandwich r-mice"
    ),
    "rms": "r-rms>=8",
    "brglm2": "r-brglm2",
}
ROOT = Path(os.environ.get("JAXORD_R_ROOT", Path(__file__).parent / ".r"))


def rscript(environment):
    """The path of that environment's Rscript, which is installed on first use."""
    program = ROOT / environment / "bin" / "Rscript"
    if not program.exists():
        tool = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
        if tool is None:
            raise SystemExit(
                "R's packages are installed with micromamba, mamba or conda: install one."
            )
        wanted = [*PACKAGES[environment].split(), "r-jsonlite", "r-data.table"]
        subprocess.run(
            [
                tool,
                "create",
                "-q",
                "-y",
                "-p",
                str(ROOT / environment),
                "-c",
                "conda-forge",
                *wanted,
            ],
            check=True,
        )
    return str(program)
