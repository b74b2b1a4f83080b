"""Compressed files, unpacked to a temporary one."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from jaxord.errors import DataError
from jaxord.messages import listed

MOST_UNPACKED_BYTES = 8 * 10**9
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [
                n
                for n in archive.namelist()
                if not n.endswith("/")
                and not n.startswith("__MACOSX")
                and not Path(n).name.startswith(".")
            ]
            if len(names) != 1:
                raise DataError(
                    f"{path.name!r} must hold one file, but it holds {listed(names) or 'none'}. "
                    "Unzip it."
                )
            with archive.open(names[0]) as packed, _copied(packed, Path(names[0]).suffix) as plain:
                yield plain
    elif suffix in _OPENERS:
        with _OPENERS[suffix](path) as packed, _copied(packed, Path(path.stem).suffix) as plain:
            yield plain
    else:
        yield path


@contextmanager
def _copied(packed: IO[bytes], suffix: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, f"data{suffix}")
        with open(plain, "wb") as file:
            while piece := packed.read(1 << 24):
                if file.write(piece) and file.tell() > MOST_UNPACKED_BYTES:
                    raise DataError(
                        f"The file unpacks to over {MOST_UNPACKED_BYTES / 1e9:.0f} GB. Convert it "
                        "to Parquet."
                    )
        yield plain
