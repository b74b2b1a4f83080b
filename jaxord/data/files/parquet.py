"""Parquet files, and folders of them."""

from pathlib import Path
from typing import Any

import pandas as pd
lazy import pyarrow.dataset

from jaxord.data import arrow
from jaxord.data.files.options import Reading
from jaxord.data.labels.codebook import with_codebooks
from jaxord.data.labels.stored import codebook_in_file

PARQUET = (".parquet", ".pq")


def open_parquet(path: Path) -> Any:
    return arrow.with_common_types(
        pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    )


def read_parquet(path: Path, reading: Reading) -> pd.DataFrame:
    dataset = open_parquet(path)
    stored, counted = arrow.column_names(dataset.schema), _counted_index(dataset)
    names = reading.pick([*counted, *stored])
    table = dataset.to_table(columns=[name for name in names if name not in counted])
    frame = arrow.to_frame(table.replace_schema_metadata(dataset.schema.metadata), as_stored=True)
    frame = frame.assign(**counted)[names] if counted else frame
    attrs, withheld = arrow.stored_attrs(dataset.schema), arrow.withheld_orders(dataset.schema)
    codebooks = {
        name: codebook_in_file(attrs, name, dtype, name in withheld, reading.non_answers)
        for name, dtype in frame.dtypes.items()
    }
    return with_codebooks(frame, codebooks, attrs)


def _counted_index(dataset: Any) -> dict[str, range]:
    """A named index that just counts, which pandas stores as its two ends."""
    described = (dataset.schema.pandas_metadata or {}).get("index_columns", ())
    ranges = {
        one["name"]: range(one["start"], one["stop"], one["step"])
        for one in described
        if isinstance(one, dict) and one["name"] and one["name"] not in dataset.schema.names
    }
    return {name: one for name, one in ranges.items() if len(one) == dataset.count_rows()}
