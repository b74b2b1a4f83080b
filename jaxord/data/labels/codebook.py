"""`Codebook`: what a column's codes mean. It is declared once, and then travels with the column.

pandas drops `frame.attrs` in a merge, so a categorical carries its codebook as the name of its
categories. `attrs` holds a copy as JSON, which serves numeric columns and reaches Parquet files.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from typing import Any

import pandas as pd
lazy import pyarrow

from jaxord.data.values import locate, native
from jaxord.errors import DataError
lazy from jaxord.data.labels.non_answers import PHRASES, codebook_of_categories

ATTRIBUTE = "codebooks"


@dataclass(frozen=True)
class Codebook:
    """`codes` has one for each of the `labels`, or None where there is none, as in an R factor."""

    codes: tuple[Any, ...] = ()
    labels: tuple[str, ...] = ()
    non_answers: tuple[str, ...] = ()
    """The labels, such as "Don't know", that have no place in the order."""
    all_real: bool = False
    """Whether the user has said that every labelled code is a real value."""

    def code_of(self, label: Any) -> Any:
        return self.codes[self.labels.index(label)] if label in self.labels else None

    def as_labels(self, values: Iterable[Any]) -> list[Any]:
        """The labels that these codes or labels name. Other values stay as they are."""
        values = [native(value) for value in values]
        places = self._places(values)
        return [v if k < 0 else self.labels[k] for v, k in zip(values, places, strict=True)]

    def as_codes(self, values: Iterable[Any]) -> list[Any]:
        """The same, for a column that holds its codes. There a number is always a code."""
        values = [native(value) for value in values]
        by_code, by_label = locate(values, self.codes), locate(values, self.labels)
        return [
            self.codes[label] if isinstance(value, str) and label >= 0 > code else value
            for value, code, label in zip(values, by_code, by_label, strict=True)
        ]

    def _places(self, values: Sequence[Any]) -> list[int]:
        by_label, by_code = locate(values, self.labels), locate(values, self.codes)
        # Where labels are numerals, a list is read in the one way that fits all of it.
        if (by_label >= 0).all() != (by_code >= 0).all():
            return list(by_label if (by_label >= 0).all() else by_code)
        places = []
        for value, label, code in zip(values, by_label, by_code, strict=True):
            if min(label, code) >= 0 and label != code and not isinstance(value, str):
                raise DataError(
                    f"{value!r} is both the label {self.labels[label]!r} and the code of "
                    f"{self.labels[code]!r}. Give the label that you mean, as text."
                )
            places.append(label if label >= 0 else code)
        return places

    def keeping(self, labels: Collection[Any]) -> Codebook:
        """With these non-answers taken as answers."""
        return replace(self, non_answers=tuple(v for v in self.non_answers if v not in labels))

    def in_order_of(self, categories: list[Any]) -> Codebook:
        """With these labels in this order, in the places that they had between them."""
        codes, chosen = dict(zip(self.labels, self.codes, strict=True)), set(categories)
        moved = iter(label for label in categories if label in codes)
        labels = tuple(next(moved) if label in chosen else label for label in codes)
        return replace(self, codes=tuple(map(codes.get, labels)), labels=labels)

    def joined(self, other: Codebook) -> Codebook:
        """For both columns, end to end. A label keeps the first code that it was given."""
        codes = dict(zip(self.labels, self.codes, strict=True))
        for label, code in zip(other.labels, other.codes, strict=True):
            codes.setdefault(label, None if code in self.codes else code)
        non_answers = tuple(dict.fromkeys(self.non_answers + other.non_answers))
        return Codebook(tuple(codes.values()), tuple(codes), non_answers, self.all_real)

    def renamed(self, names: Mapping[Any, Any]) -> Codebook:
        labels, non_answers = (
            tuple(names.get(label, label) for label in own)
            for own in (self.labels, self.non_answers)
        )
        return replace(self, labels=labels, non_answers=non_answers)

    def to_json(self, dtype: Any) -> str:
        """With the column's categories, by which any later change of their names is known."""
        column = {
            "categories": text_categories(dtype),
            "ordered": getattr(dtype, "ordered", False),
        }
        return json.dumps(asdict(self) | column)

    def __repr__(self) -> str:
        return f"<codebook of {len(self.labels)} labels; non-answers {list(self.non_answers)}>"


NO_CODEBOOK = Codebook()


def stored_codebook(attrs: Mapping[str, Any], name: str, dtype: Any = None) -> Codebook:
    """The copy that a frame's `attrs` hold for a column, which now has this `dtype`."""
    text = attrs.get(ATTRIBUTE, {}).get(name)
    if text is None:
        return NO_CODEBOOK
    given = json.loads(text)
    codes, labels, non_answers = (tuple(given[key]) for key in ("codes", "labels", "non_answers"))
    codebook = Codebook(codes, labels, non_answers, given["all_real"])
    before, now = given.get("categories", []), text_categories(dtype)
    changes = {old: new for old, new in zip(before, now, strict=False) if old != new}
    are_renamed = len(before) == len(now) and set(labels).isdisjoint(changes.values())
    return codebook.renamed(changes) if are_renamed else codebook


def text_categories(dtype: Any) -> list[str]:
    categories = dtype.categories.tolist() if isinstance(dtype, pd.CategoricalDtype) else []
    return categories if all(isinstance(one, str) for one in categories) else []


def codebook_of(dtype: Any) -> Codebook:
    """The one that a categorical carries."""
    name = dtype.categories.name if isinstance(dtype, pd.CategoricalDtype) else None
    return name if isinstance(name, Codebook) else NO_CODEBOOK


class Labelled(pd.Categorical):
    """A categorical that keeps its codebook when its categories are changed."""

    def _carrying(self, changed: Any, codebook: Codebook) -> Labelled:
        categories = changed.categories.rename(None if codebook == NO_CODEBOOK else codebook)
        return Labelled.from_codes(changed.codes, categories, changed.ordered)

    def set_categories(self, new_categories: Any, ordered: Any = None, rename: bool = False) -> Any:
        """pandas removes and reorders categories through this."""
        changed = super().set_categories(new_categories, ordered, rename)
        codebook, new = codebook_of(self.dtype), list(changed.categories)
        if rename:
            codebook = codebook.renamed(dict(zip(self.categories, new, strict=False)))
        return self._carrying(changed, codebook.in_order_of(new))

    def add_categories(self, new_categories: Any) -> Any:
        return self._carrying(super().add_categories(new_categories), codebook_of(self.dtype))

    def rename_categories(self, new_categories: Any) -> Any:
        return self.set_categories(
            super().rename_categories(new_categories).categories, rename=True
        )

    def map(self, mapper: Any, na_action: Any = None) -> Any:
        """Labels that stay distinct are only renamed, and pandas keeps them in order."""
        mapped = super().map(mapper, na_action)
        is_renamed = isinstance(mapped, pd.Categorical)
        return self.rename_categories(mapped.categories) if is_renamed else mapped

    def __arrow_array__(self, type: Any = None) -> Any:
        """A file may not get the codebook. If it would then rank a non-answer, it has no order."""
        declared = set(codebook_of(self.dtype).non_answers).intersection(self.categories)
        evident = declared.issubset(codebook_of_categories(self.categories, PHRASES).non_answers)
        plain = pd.Categorical.from_codes(self.codes, self.categories, self.ordered and evident)
        return pyarrow.array(plain, type)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Any], axis: int = 0) -> Any:
        joined = pd.Categorical._concat_same_type(to_concat, axis)
        codebook = reduce(Codebook.joined, (codebook_of(one.dtype) for one in to_concat))
        return to_concat[0]._carrying(joined, codebook) if axis == 0 else joined


def with_codebook(column: pd.Series, codebook: Codebook) -> pd.Series:
    """A categorical column that carries `codebook`."""
    if codebook == codebook_of(column.dtype):
        return column
    categories = column.cat.categories.rename(None if codebook == NO_CODEBOOK else codebook)
    values = Labelled.from_codes(column.array.codes, categories, column.cat.ordered)
    return pd.Series(values, column.index, name=column.name)


def with_codebooks(
    frame: pd.DataFrame, codebooks: Mapping[str, Codebook], attrs: Mapping[str, Any]
) -> pd.DataFrame:
    """`frame`, changed in place to have these `attrs` and, for some columns, new codebooks."""
    frame.attrs, stored = {}, dict(attrs.get(ATTRIBUTE, {}))
    dtypes = dict(frame.dtypes.items())
    for name, codebook in codebooks.items():
        if isinstance(dtypes[name], pd.CategoricalDtype) and codebook != codebook_of(dtypes[name]):
            frame[name] = with_codebook(frame[name], codebook)
        stored.pop(name, None)
        if codebook != NO_CODEBOOK:
            stored[name] = codebook.to_json(dtypes[name])
    kept = {key: value for key, value in attrs.items() if key != ATTRIBUTE}
    frame.attrs = kept | ({ATTRIBUTE: stored} if stored else {})
    return frame
