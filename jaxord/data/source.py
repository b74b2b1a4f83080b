"""Where rows come from: a frame in memory, a dataset on disk, or one process's share of either."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import DataError

BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class Shard:
    """This process's own rows in a `jax.distributed` job; the fit is to all processes' rows.

    Attributes:
        data: A frame or a `pyarrow.dataset.Dataset`.
    """

    data: Any


class Source:
    """The columns of `data`, as pandas frames of plain dtypes."""

    def __init__(self, data: Any) -> None:
        self.sharded = isinstance(data, Shard)
        data = data.data if self.sharded else data
        self.streamed = hasattr(data, "get_fragments")
        if isinstance(data, pd.DataFrame):
            data = data.copy(deep=False)  # copy-on-write shields it from the caller's later edits
            self.columns = [str(name) for name in data.columns]
        elif self.streamed:
            self.columns = list(data.schema.names)
        else:
            self.columns = list(_other_frame(data).columns)
        self.data = data

    @property
    def labels(self) -> dict[str, str]:
        """The variables' descriptions, where the file had them."""
        return (
            dict(self.data.attrs.get("labels", {})) if isinstance(self.data, pd.DataFrame) else {}
        )

    def require(self, names: Iterable[str], role: str = "") -> None:
        for name in names:
            if not isinstance(name, str):
                raise DataError(
                    f"{role or 'An option'} must name a column, not be {type(name).__name__}."
                )
            if name not in self.columns:
                where = f" ({role})" if role else ""
                raise DataError(f"There is no column {name!r}{where}.{nearest(name, self.columns)}")
            if self.columns.count(name) > 1:
                raise DataError(f"Several columns are named {name!r}. Rename or drop all but one.")

    def row_count(self) -> int:
        return int(self.data.count_rows() if self.streamed else len(self.data))

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns, whole, on the input's index."""
        names = list(dict.fromkeys(names))
        self.require(names)
        if self.streamed:
            return _from_arrow(self.data.to_table(columns=names))
        if not isinstance(self.data, pd.DataFrame):
            if not names:
                return pd.DataFrame(index=pd.RangeIndex(len(self.data)))
            return _from_arrow(_other_frame(self.data).select(names).to_arrow())
        chosen = self.data.take([self.columns.index(name) for name in names], axis=1)
        chosen.columns, chosen.attrs = names, {}
        return plain(chosen)

    def frames(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        """These columns, a piece at a time and always in the same order."""
        if not self.streamed or not self.row_count():
            yield self.frame(names)
            return
        import pyarrow

        held = []
        for batch in _batches(self.data, list(dict.fromkeys(names))):
            held.append(batch)
            if sum(one.num_rows for one in held) >= BATCH_ROWS // 2:  # small ones are joined
                yield _from_arrow(pyarrow.Table.from_batches(held))
                held = []
        if any(batch.num_rows for batch in held):
            yield _from_arrow(pyarrow.Table.from_batches(held))


def _batches(dataset: Any, names: list[str]) -> Iterator[Any]:
    """A row group at a time, since a whole dataset's scanner reads up to a gigabyte ahead."""
    from pyarrow.dataset import ParquetFileFragment, ParquetFragmentScanOptions

    options = {"columns": names, "batch_size": BATCH_ROWS, "batch_readahead": 1}
    try:
        fragments = dataset.get_fragments()
    except ValueError:  # a filtered dataset does not give its parts
        yield from dataset.to_batches(**options, fragment_readahead=1)
        return
    for fragment in fragments:
        if not isinstance(fragment, ParquetFileFragment):
            yield from fragment.to_batches(schema=dataset.schema, **options)
            continue
        paged = ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 20
        )
        for part in fragment.split_by_row_group():
            yield from part.to_batches(
                schema=dataset.schema, fragment_scan_options=paged, **options
            )


def nearest(name: str, known: Iterable[Any]) -> str:
    """A sentence that offers the closest known name, or nothing."""
    folded = {str(one).strip().casefold(): one for one in known}
    close = get_close_matches(str(name).strip().casefold(), folded, 1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def as_list(given: str | Iterable[str] | None) -> list[str]:
    """An option that takes one name or several."""
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def listed(values: Iterable[Any], most: int = 12) -> str:
    values = list(values)
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(repr, values[:most])) + more


def _other_frame(data: Any) -> Any:
    import narwhals

    try:
        return narwhals.from_native(data, eager_only=True)
    except TypeError:
        raise TypeError(
            "data must be a pandas or Polars frame, an Arrow table or a pyarrow dataset, not "
            f"{type(data).__name__}. Use jo.read(path) for a file, and collect a lazy frame first."
        ) from None


def _from_arrow(table: Any) -> pd.DataFrame:
    return plain(table.to_pandas(split_blocks=True, ignore_metadata=True, use_threads=False))


def plain(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with nullable, Arrow and object columns as NumPy numbers, text or categoricals."""
    for name, dtype in frame.dtypes.items():
        usual = isinstance(dtype, pd.StringDtype | pd.CategoricalDtype)
        if not (usual or (isinstance(dtype, np.dtype) and dtype.kind in "biuf")):
            frame = frame.assign(**{str(name): _plain_column(frame[name])})
    return frame


def _plain_column(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.ArrowDtype):
        import pyarrow

        column = pyarrow.array(column.array).to_pandas().set_axis(column.index)
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "Mm":
        return column
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held == "boolean":
        return column.astype("boolean" if column.isna().any() else bool)
    if held in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return pd.to_numeric(column).astype(float)
    return column.astype("str")


def is_numeric(column: pd.Series) -> bool:
    return bool(column.dtype.kind in "biuf")


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Frames one below another. Categories that differ between them are merged."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    if len(frames) == 1:
        return frames[0].reset_index(drop=True)
    merged = {}
    for name in frames[0]:
        kinds = list(dict.fromkeys(frame[name].dtype for frame in frames if name in frame))
        if len(kinds) > 1 and all(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
            merged[name] = _merged_categories(kinds)
    return pd.concat([frame.astype(merged) for frame in frames], ignore_index=True)


def _merged_categories(kinds: list[pd.CategoricalDtype]) -> pd.CategoricalDtype:
    """The fullest list if it holds every other in order, or else all of them, sorted."""
    fullest = max(kinds, key=lambda kind: len(kind.categories))
    places = [fullest.categories.get_indexer(kind.categories) for kind in kinds]
    if all((place >= 0).all() and (np.diff(place) > 0).all() for place in places):
        return fullest
    return pd.CategoricalDtype(sorted({value for kind in kinds for value in kind.categories}))
