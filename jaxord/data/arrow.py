"""Arrow tables and datasets as pandas frames, with their categories in the order declared."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
lazy import pyarrow
lazy import pyarrow.compute
lazy import pyarrow.dataset
lazy from pyarrow.dataset import ParquetFileFragment, ParquetFragmentScanOptions

from jaxord.data.dtypes import EXACT_IN_FLOAT, merged_categories
from jaxord.data.labels.codebook import ATTRIBUTE
from jaxord.data.labels.stored import joined_codebooks
from jaxord.errors import DataError


def column_names(schema: Any) -> list[str]:
    """Without the one in which pandas stores an index that has no name."""
    return [name for name in schema.names if not re.fullmatch(r"__index_level_\d+__", name)]


def stored_attrs(schema: Any) -> dict[str, Any]:
    """The `attrs` of the pandas frame that this was written from."""
    return dict((schema.pandas_metadata or {}).get("attributes") or {})


def categorical_columns(schema: Any) -> list[str]:
    """Parquet stores categories that are numbers as plain numbers, and pandas notes which."""
    described = (schema.pandas_metadata or {}).get("columns", ())
    noted = {one["field_name"] for one in described if one["pandas_type"] == "categorical"}
    return [f.name for f in schema if pyarrow.types.is_dictionary(f.type) or f.name in noted]


def withheld_orders(schema: Any) -> set[str]:
    """The columns that were ordered in pandas, and kept that out of their type: see `Labelled`."""
    described = (schema.pandas_metadata or {}).get("columns", ())
    ordered = {one["field_name"] for one in described if (one["metadata"] or {}).get("ordered")}
    return {f.name for f in schema if f.name in ordered and not getattr(f.type, "ordered", True)}


def category_dtype(schema: Any, name: str, chunks: Iterable[Any]) -> pd.CategoricalDtype:
    """For a categorical column, from all its chunks."""
    kind = schema.field(name).type
    if not pyarrow.types.is_dictionary(kind):  # the file does not keep the order of numbers
        values = {value for chunk in chunks for value in chunk.drop_null().unique().to_pylist()}
        return pd.CategoricalDtype(sorted(values))
    lists = [chunk.dictionary.drop_null().to_pandas().tolist() for chunk in chunks]
    if not kind.ordered and schema.pandas_metadata is None:  # as Polars has them, as first seen
        return pd.CategoricalDtype(sorted(set().union(*lists)))
    ordered = kind.ordered or name in withheld_orders(schema)
    return merged_categories(name, lists or [()], ordered)


def to_frame(
    table: Any, dtypes: dict[str, pd.CategoricalDtype] | None = None, as_stored: bool = False
) -> pd.DataFrame:
    """`dtypes` are the whole dataset's. `as_stored` brings back pandas' nullable types."""
    schema = table.schema
    described = schema.pandas_metadata if as_stored else None
    metadata = described and {"pandas": json.dumps({**described, "index_columns": []})}
    frame = table.replace_schema_metadata(metadata).to_pandas(split_blocks=True, use_threads=False)
    for name in categorical_columns(schema):
        dtype = dtypes[name] if dtypes else category_dtype(schema, name, table[name].chunks)
        column = frame[name].astype("category")
        frame[name] = column.cat.set_categories(dtype.categories, ordered=dtype.ordered)
    for field, column in zip(schema, table.columns, strict=True):
        if pyarrow.types.is_int64(field.type) and 0 < column.null_count < len(column):
            low, high = pyarrow.compute.min_max(column).as_py().values()
            if max(high, -low) > EXACT_IN_FLOAT and frame[field.name].dtype.kind == "f":
                frame[field.name] = pd.Int64Dtype().__from_arrow__(column)
    return frame


def with_common_types(dataset: Any) -> Any:
    """A dataset takes its first file's types, but a column may be whole only in that file."""
    if not isinstance(dataset, pyarrow.dataset.FileSystemDataset) or len(dataset.files) < 2:
        return dataset
    try:
        fragments = list(dataset.get_fragments())
    except ValueError:  # a filtered dataset does not give its parts
        return dataset
    parts = [fragment.physical_schema for fragment in fragments]
    withheld = set().union(*map(withheld_orders, parts))
    schemas = [_without_orders(one, withheld) for one in (dataset.schema, *parts)]
    try:
        common = pyarrow.unify_schemas(schemas, promote_options="permissive")
    except pyarrow.ArrowException as error:
        raise DataError(f"The files give a column different types: {error}") from None
    metadata = dict(dataset.schema.metadata or {})
    codebooks = joined_codebooks(list(map(stored_attrs, parts)))
    if codebooks and dataset.schema.pandas_metadata:
        attrs = stored_attrs(dataset.schema) | {ATTRIBUTE: codebooks}
        metadata[b"pandas"] = json.dumps(dataset.schema.pandas_metadata | {"attributes": attrs})
    schema = pyarrow.schema(map(common.field, dataset.schema.names), metadata or None)
    if schema.equals(dataset.schema) and not codebooks:
        return dataset
    return pyarrow.dataset.FileSystemDataset(fragments, schema, dataset.format, dataset.filesystem)


def _without_orders(schema: Any, names: set[str]) -> Any:
    for k, field in enumerate(schema):
        if field.name in names and getattr(field.type, "ordered", False):
            kind = pyarrow.dictionary(field.type.index_type, field.type.value_type)
            schema = schema.set(k, field.with_type(kind))
    return schema


def batches(dataset: Any, names: list[str], rows: int) -> Iterator[Any]:
    """A row group at a time, since a whole dataset's scanner reads up to a gigabyte ahead."""
    options = {"columns": names, "batch_size": rows, "batch_readahead": 1}
    try:
        fragments = dataset.get_fragments()
    except ValueError:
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
