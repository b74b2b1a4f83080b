"""The peers, from conda-forge. They need different versions of R and Python, so they live apart."""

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


PYTHON_PEERS = "edi-kernels formulaic jaxlogit pandas psutil pyarrow scikit-learn xlogit"


def rscript(environment):
    """The path of that environment's Rscript, which is installed on first use."""
    program = ROOT / environment / "bin" / "Rscript"
    if not program.exists():
        _create(environment, [*PACKAGES[environment].split(), "r-jsonlite", "r-data.table"])
    return str(program)


def peers_python():
    """A Python that has the peers. edi-kernels has no build for a later one than 3.13."""
    program = ROOT / "python" / "bin" / "python"
    if not program.exists():
        _create("python", ["python=3.13", "pip"])
        subprocess.run([program, "-m", "pip", "install", "-q", *PYTHON_PEERS.split()], check=True)
    return str(program)


def _create(environment, packages):
    tool = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if tool is None:
        raise SystemExit("The peers are installed with micromamba, mamba or conda: install one.")
    options = ["-q", "-y", "-p", str(ROOT / environment), "-c", "conda-forge"]
    subprocess.run([tool, "create", *options, *packages], check=True)
