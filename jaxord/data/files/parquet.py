"""Parquet files, and folders of them."""

from pathlib import Path
from typing import Any

import pandas as pd

from jaxord.data import arrow
from jaxord.data.files.options import Reading
from jaxord.data.labels.codebook import NO_CODEBOOK, stored_codebook, with_codebooks
from jaxord.data.labels.non_answers import PHRASES, codebook_of_categories, declared_anew

PARQUET = (".parquet", ".pq")


def open_parquet(path: Path) -> Any:
    import pyarrow.dataset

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
    attrs, codebooks = arrow.stored_attrs(dataset.schema), {}
    for name, dtype in frame.dtypes.items():
        codebook = stored_codebook(attrs, name, dtype)
        anew = reading.non_answers != PHRASES
        if anew and _is_text(dtype) and arrow.ordered_in_pandas(dataset.schema, name):
            frame[name] = frame[name].cat.as_ordered()
            dtype = frame[name].dtype
        if anew and codebook.codes and None not in codebook.codes:
            codebook = declared_anew(codebook, reading.non_answers)
        elif getattr(dtype, "ordered", False) and (anew or codebook == NO_CODEBOOK):
            codebook = codebook_of_categories(dtype.categories, reading.non_answers)
        codebooks[name] = codebook
    return with_codebooks(frame, codebooks, attrs)


def _is_text(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype == "str"


def _counted_index(dataset: Any) -> dict[str, range]:
    """A named index that just counts, which pandas stores as its two ends."""
    described = (dataset.schema.pandas_metadata or {}).get("index_columns", ())
    ranges = {
        one["name"]: range(one["start"], one["stop"], one["step"])
        for one in described
        if isinstance(one, dict) and one["name"] and one["name"] not in dataset.schema.names
    }
    return {name: one for name, one in ranges.items() if len(one) == dataset.count_rows()}
