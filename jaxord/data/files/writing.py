"""Write a file whole or not at all."""

import os
import tempfile
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace `path` whole or not at all."""
    target = Path(path)
    if target.exists() and not (target.is_file() or target.is_dir()):
        target.write_bytes(content)  # a pipe or a device is written to, not replaced
        return
    target = target.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".jaxord-") as folder:
        draft = Path(folder, "draft")
        with open(draft, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
