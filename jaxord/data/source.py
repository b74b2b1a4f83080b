"""Where rows come from: a frame in memory, a dataset on disk, or one process's share of either."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
lazy import narwhals
lazy import pyarrow

from jaxord.data import arrow
from jaxord.data.dtypes import plain
from jaxord.data.labels.codebook import (
    ATTRIBUTE,
    NO_CODEBOOK,
    Codebook,
    codebook_of,
    stored_codebook,
    with_codebook,
)
from jaxord.data.labels.stored import codebook_in_file, was_ordered
from jaxord.errors import DataError
from jaxord.messages import nearest

BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class Shard:
    """This process's own rows in a `jax.distributed` job; the fit is to all processes' rows.

    Attributes:
        data: A frame or a `pyarrow.dataset.Dataset`.
    """

    data: Any


class Source:
    """The columns of `data`, as pandas frames of plain dtypes that carry their codebooks."""

    def __init__(self, data: Any) -> None:
        self.sharded = isinstance(data, Shard)
        data = data.data if self.sharded else data
        self.streamed = hasattr(data, "get_fragments")
        self.attrs: dict[str, Any] = {}
        self._withheld: set[str] | None = None
        is_pandas = isinstance(data, pd.DataFrame)
        if is_pandas:
            data = data.copy(deep=False)  # copy-on-write shields it from the caller's later edits
            self.columns = [str(name) for name in data.columns]
            self.attrs, data.attrs = data.attrs, {}  # or pandas would copy them at every step
            _restore_categories(data, self.attrs)
        elif self.streamed:
            data = arrow.with_common_types(data)
            self.columns = arrow.column_names(data.schema)
        else:
            self.columns = list(_other_frame(data).columns)
        if self.streamed or (not is_pandas and _other_frame(data).implementation.is_pyarrow()):
            self.attrs = arrow.stored_attrs(data.schema)
            self._withheld = arrow.withheld_orders(data.schema)
        self.data = data
        self._categories: dict[str, pd.CategoricalDtype | None] = {}

    @property
    def labels(self) -> dict[str, str]:
        """The variables' descriptions, where the file had them."""
        return dict(self.attrs.get("labels", {}))

    def require(self, names: Iterable[str], role: str = "") -> None:
        for name in names:
            if not isinstance(name, str):
                raise DataError(
                    f"{role or 'An option'} must name a column, not be {type(name).__name__}."
                )
            if name not in self._counts:
                where = f" ({role})" if role else ""
                raise DataError(f"There is no column {name!r}{where}.{nearest(name, self.columns)}")
            if self._counts[name] > 1:
                raise DataError(f"Several columns are named {name!r}. Rename or drop all but one.")

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self.columns)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.columns)}

    def row_count(self) -> int:
        return int(self.data.count_rows() if self.streamed else len(self.data))

    def categories(self, name: str) -> pd.CategoricalDtype | None:
        """The column's dtype over all the data, if it is categorical."""
        if name not in self._categories:
            self._categories[name] = self._find_categories(name)
        return self._categories[name]

    def _find_categories(self, name: str) -> pd.CategoricalDtype | None:
        if self.streamed:
            if name not in self._streamed_categoricals:
                return None
            chunks = (batch[0] for batch in arrow.batches(self.data, [name], BATCH_ROWS))
            return arrow.category_dtype(self.data.schema, name, chunks)
        if isinstance(self.data, pd.DataFrame):
            dtype = self._dtypes[self._places[name]]
            if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biuf":
                dtype = self._read([name])[name].dtype
        elif _other_frame(self.data).schema[name].is_numeric():
            return None
        else:
            dtype = self._read([name])[name].dtype
        return dtype if isinstance(dtype, pd.CategoricalDtype) else None

    @cached_property
    def _dtypes(self) -> list[Any]:
        return list(self.data.dtypes)

    @cached_property
    def _streamed_categoricals(self) -> list[str]:
        return arrow.categorical_columns(self.data.schema)

    def codebook(self, name: str) -> Codebook:
        dtype = self.categories(name)
        if (carried := codebook_of(dtype)) != NO_CODEBOOK:
            return carried
        if self._withheld is None:
            return stored_codebook(self.attrs, name, dtype)
        return codebook_in_file(self.attrs, name, dtype, name in self._withheld)

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns, whole, on the input's index."""
        names = list(dict.fromkeys(names))
        self.require(names)
        return self._declared(self._read(names))

    def _read(self, names: list[str]) -> pd.DataFrame:
        if self.streamed:
            return self._from_arrow(self.data.to_table(columns=names))
        if isinstance(self.data, pd.DataFrame):
            chosen = self.data.take([self._places[name] for name in names], axis=1)
            chosen.columns = names
            return plain(chosen)
        if not names:
            return pd.DataFrame(index=pd.RangeIndex(len(self.data)))
        return plain(arrow.to_frame(_other_frame(self.data).select(names).to_arrow()))

    def _from_arrow(self, table: Any) -> pd.DataFrame:
        table = table.replace_schema_metadata(self.data.schema.metadata)
        dtypes = {name: self.categories(name) for name in table.column_names}
        return plain(arrow.to_frame(table, dtypes))

    def _declared(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self.attrs or self._withheld is not None:
            for name, dtype in frame.dtypes.items():
                if isinstance(dtype, pd.CategoricalDtype):
                    frame[name] = with_codebook(frame[name], self.codebook(name))
        return frame

    def frames(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        """These columns, a piece at a time and always in the same order."""
        if not self.streamed or not self.row_count():
            yield self.frame(names)
            return
        held = []
        for batch in arrow.batches(self.data, list(dict.fromkeys(names)), BATCH_ROWS):
            held.append(batch)
            if sum(one.num_rows for one in held) >= BATCH_ROWS // 2:  # small ones are joined
                yield self._declared(self._from_arrow(pyarrow.Table.from_batches(held)))
                held = []
        if any(batch.num_rows for batch in held):
            yield self._declared(self._from_arrow(pyarrow.Table.from_batches(held)))

    def pandas(self) -> pd.DataFrame:
        """All the data as a new frame, with its `attrs`."""
        in_pandas = isinstance(self.data, pd.DataFrame)
        frame = self.data.copy(deep=False) if in_pandas else self.frame(self.columns)
        frame.attrs = self.attrs
        return frame


def _restore_categories(frame: pd.DataFrame, attrs: dict[str, Any]) -> None:
    """`pd.concat` makes text of labelled columns whose parts do not have the same categories.

    `pd.read_parquet` leaves some of them without their order.
    """
    if ATTRIBUTE not in attrs or not frame.columns.is_unique:
        return
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            is_from_a_file = not dtype.ordered and codebook_of(dtype) == NO_CODEBOOK
            if is_from_a_file and was_ordered(attrs, name, dtype):
                frame[name] = frame[name].cat.as_ordered()
        elif name in attrs[ATTRIBUTE] and pd.api.types.is_string_dtype(dtype):
            codebook, present = stored_codebook(attrs, name), set(frame[name].dropna().unique())
            if None not in codebook.codes and present and present.issubset(codebook.labels):
                labels = [label for label in codebook.labels if label in present]
                frame[name] = pd.Categorical(frame[name], labels, ordered=True)


def _other_frame(data: Any) -> Any:
    try:
        return narwhals.from_native(data, eager_only=True)
    except TypeError:
        raise TypeError(
            "data must be a pandas or Polars frame, an Arrow table or a pyarrow dataset, not "
            f"{type(data).__name__}. Use jo.read(path) for a file, and collect a lazy frame first."
        ) from None
