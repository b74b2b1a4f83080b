"""Which labels say that a question was not answered. Only the readers of files ask this."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.labels.codebook import NO_CODEBOOK, Codebook, Labelled
from jaxord.data.labels.suspects import is_sentinel, suspect_codes
from jaxord.data.labels.tags import tagged_nan
from jaxord.data.values import native, spelling
from jaxord.errors import DataError

PHRASES = (
    *("don't know", "do not know", "doesn't know", "does not know", "dk", "not known", "unknown"),
    *("not sure", "unsure", "can't choose", "cannot choose", "can't say", "cannot say"),
    *("hard to say", "no opinion", "don't remember", "can't remember"),
    *("refused", "refusal", "refuse", "ref", "rf", "refused to answer", "declined"),
    *("declined to answer", "decline to answer", "prefer not to say", "prefer not to answer"),
    *("prefer not to respond", "prefer not to disclose", "rather not say", "would rather not say"),
    *("no reply", "web blank"),
    *("no answer", "not answered", "no response", "nonresponse", "non-response", "na", "n/a"),
    *("not applicable", "inapplicable", "does not apply", "inap", "iap", "nap"),
    *("not asked", "skipped", "skip", "legitimate skip", "valid skip", "skipped on web"),
    *("not in universe", "niu", "not ascertained", "not stated", "not reported", "not available"),
    *("missing", "missing data", "missing value", "system missing", "blank but applicable"),
)
Phrases = tuple[str, ...] | None
"""None if every label is to be taken as an answer."""

_LEADING_CODE = re.compile(r"^[(\[]?-?\d+[)\].:=\s]+")
_REMARK = re.compile(r"\s*[(\[].*?[)\]]|(?:[,:;]|\s-)\s.*")
_JOINS = re.compile(r"\b(?:or|and)\b|[^\w\s]")


def checked_phrases(given: Sequence[str] | bool) -> Phrases:
    """The `non_answers` option of `read`."""
    if isinstance(given, bool):
        return PHRASES if given else None
    phrases = (given,) if isinstance(given, str) else given
    if not np.iterable(phrases) or not all(isinstance(one, str) for one in phrases):
        raise DataError(
            f"non_answers must be a list of labels, or False; got {given!r}. For codes, use "
            "jo.recode(data, missing=[...])."
        )
    return tuple(phrases)


def refuse_misspelt(phrases: Phrases, codebooks: Iterable[Codebook]) -> None:
    """A list may serve many files, so a phrase need match nothing, unless it nearly does."""
    if not phrases or phrases == PHRASES:
        return
    codebooks = list(codebooks)
    declared = {label for one in codebooks for label in one.non_answers}
    answers = {label for one in codebooks for label in one.labels} - declared
    spellings = {_words(label): label for label in sorted(answers)}
    for phrase in phrases:
        is_used = any(is_non_answer(label, (phrase,)) for label in declared)
        close = [] if is_used else get_close_matches(_words(phrase), spellings, 1, 0.9)
        if close and close[0]:
            raise DataError(
                f"non_answers names {phrase!r}, which is no label in the file. Did you mean "
                f"{spellings[close[0]]!r}?"
            )


def _words(text: str) -> str:
    folded = str(spelling(text)).replace("'", "").replace("`", "").replace("n/a", "na")
    return " ".join(_JOINS.sub(" ", folded).split())


@lru_cache(maxsize=8)
def _pattern(phrases: tuple[str, ...]) -> re.Pattern[str]:
    known = sorted({_words(phrase) for phrase in phrases} - {""}, key=len, reverse=True)
    one = "|".join(map(re.escape, known)) or "(?!)"
    return re.compile(rf"(?:{one})(?: (?:{one})){{0,5}}")


@lru_cache(maxsize=4096)
def is_non_answer(label: str, phrases: tuple[str, ...]) -> bool:
    """Whether a label is one phrase or several, apart from a code before it and a remark after."""
    if label.strip() in phrases:  # such as "?", which has no words
        return True
    uncoded = _LEADING_CODE.sub("", label.strip())
    forms = (label, uncoded, _REMARK.sub("", uncoded))
    return any(_pattern(phrases).fullmatch(_words(form)) for form in forms)


def declare(labels: Mapping[Any, str], present: Collection[Any], phrases: Phrases) -> Codebook:
    """The codebook of a column that holds the codes `present`."""
    codes = sorted(labels)
    texts = [labels[code].strip() or str(native(code)) for code in codes]
    times = Counter(texts)
    names = [
        f"{text} ({native(code)})" if times[text] > 1 else text
        for code, text in zip(codes, texts, strict=True)
    ]
    spoken = {
        code
        for code, text in zip(codes, texts, strict=True)
        if phrases and is_non_answer(text, phrases)
    }
    answers = _real_answers({*codes, *present}, spoken) if spoken else set()
    unanswered = [
        name
        for code, name in zip(codes, names, strict=True)
        if code in spoken and (phrases != PHRASES or _is_outside(code, answers))
    ]
    return Codebook(tuple(map(native, codes)), tuple(names), tuple(unanswered), phrases is None)


def _real_answers(codes: set[Any], spoken: set[Any]) -> set[Any]:
    """A stray 99 is no part of their run, or it would put "Don't know" in the middle."""
    answers = codes - spoken
    if any(isinstance(code, str) for code in codes):
        return answers
    strays = suspect_codes(np.array(sorted(answers), float), np.ones(len(answers)))
    return answers - {code for code in strays if is_sentinel(code)}


def _is_at_an_end(place: Any, answers: Collection[Any]) -> bool:
    """A "Not sure" in the middle of a scale is an answer. One just before a last "Other" is not."""
    below = sum(answer < place for answer in answers)
    return below in (0, len(answers)) or below == len(answers) - 1 > 1


def _is_outside(code: Any, answers: Collection[Any]) -> bool:
    """At an end of the scale, or alone in a gap, as an 8 is between 3 and 10 to 12."""
    if isinstance(code, str) or _is_at_an_end(code, answers):
        return True
    alone = code - 1 not in answers and code + 1 not in answers
    return alone and (is_sentinel(code) or code in (7, 8, 9))


def labelled_column(
    column: pd.Series, labels: Mapping[Any, str], phrases: Phrases
) -> tuple[pd.Series, Codebook]:
    """Ordered categories if every value has a label. Otherwise a number, like an age, stays one."""
    is_text = column.dtype.kind not in "biuf"
    labels = {code: label for code, label in labels.items() if isinstance(code, str) == is_text}
    labels = {code: label for code, label in labels.items() if not pd.isna(code)}
    present = column.dropna().unique().tolist() if labels else []
    if not present:
        return column, NO_CODEBOOK
    codebook = declare(labels, present, phrases)
    if all(code in labels for code in present):
        low, high = min(present), max(present)
        shown = {
            c: v for c, v in zip(codebook.codes, codebook.labels, strict=True) if low <= c <= high
        }
        categories = pd.Index(list(shown.values()), name=codebook)
        places = pd.Index(list(shown)).get_indexer(column)
        values = Labelled.from_codes(places, categories, ordered=True)
        return pd.Series(values, column.index), codebook
    for label in codebook.non_answers:
        code = codebook.code_of(label)
        if code in present and is_text:
            column = column.mask(column == code)
        elif code in present:
            values = np.where(column == code, tagged_nan(code, label), column.to_numpy(float))
            column = pd.Series(values, column.index)
    return column, codebook


def codebook_of_categories(categories: pd.Index, phrases: Phrases) -> Codebook:
    """For categories that have an order but no codes, as an R factor's or a Parquet file's."""
    labels = categories.tolist()
    if phrases is None:
        return Codebook(all_real=True)
    if not all(isinstance(label, str) for label in labels):
        return NO_CODEBOOK
    answers = [k for k, label in enumerate(labels) if not is_non_answer(label, phrases)]
    spoken = sorted(set(range(len(labels))).difference(answers))
    ends = [labels[k] for k in spoken if phrases != PHRASES or _is_at_an_end(k, answers)]
    return Codebook((None,) * len(ends), tuple(ends), tuple(ends))
