"""What the distinct values of a column of text or objects are: numbers, times or names."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from skrank._core.table.bins import has_many_values

Kind = Literal["number", "time", "category"]

# How files and spreadsheets write that a value is missing.
_MARKERS = frozenset(
    [
        "",
        "?",
        "??",
        ".",
        "-",
        "--",
        "---",
        "–",
        "—",
        "*",
        "na",
        "n/a",
        "n.a.",
        "nan",
        "nat",
        "<na>",
        "null",
        "none",
        "nil",
        "missing",
        "unknown",
        "#n/a",
        "#div/0!",
        "#value!",
        "#num!",
        "#null!",
        "#ref!",
    ]
)
_PADDED = re.compile(r"0\d+")
_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(.*?)(?: UTC)?")
_NAMED_MONTH = re.compile(r"(\d\d?[ -][a-zA-Z]{3,9}[ -]|[a-zA-Z]{3,9} \d\d?,? )\d{4}( \d\d?:.*)?")
_CLOCK = re.compile(r"\d+(:[0-5]\d){1,2}(\.\d+)?")
# Amounts and dates that can be read in more ways than one, or only with their unit.
_FORMATTED = re.compile(
    r"[-+(<>≤≥~]?\s?[$£¥₠-₿]?\s?-?(\d{1,3}([,.']\d{3})+|\d{1,3}\s\d{3}|\d+)([.,]\d+)?"
    r"\s?[%$£¥₠-₿+)]?( [a-zA-Z/]+)?"
    r"|[^\d.]{0,4}\d+[.,]\d+[^\d.]{0,5}"
    r"|[$£¥₠-₿][\d,]+[a-zA-Z]"
    r"|(\d\d?[/.-](\d\d?|[a-zA-Z]{3})[/.-](\d\d|\d{4})|\d{4}[-/]\d\d?[-/]\d\d?)([ T]\d\d?:.*)?"
)
_RARE_ROWS = 5
_GLANCE = 200
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Parsed(NamedTuple):
    """Distinct values read as amounts. What is none is NaN, and a marker, a word or garbled."""

    amounts: np.ndarray
    is_marker: np.ndarray
    is_word: np.ndarray
    is_garbled: np.ndarray  # It looks like an amount, which would be lost with it.


def parse(found: np.ndarray, kind: Kind) -> Parsed:
    """Read each value as a number, or as a time in seconds."""
    amounts = np.fromiter(map(_number if kind == "number" else _seconds, found), float, len(found))
    is_marker, is_garbled = np.zeros((2, len(found)), dtype=bool)
    for place in np.flatnonzero(np.isnan(amounts)):
        text = str(found[place]).strip()
        is_marker[place] = text.casefold() in _MARKERS
        is_garbled[place] = bool(_FORMATTED.fullmatch(text))
    is_word = np.isnan(amounts) & ~is_marker & ~is_garbled
    return Parsed(amounts, is_marker, is_word, is_garbled)


def kind_of_values(found: np.ndarray, counts: np.ndarray, is_declared: bool, name: Any) -> Kind:
    """Tell what a column holds whose distinct values occur so often.

    If it `is_declared` a category, it is one unless most of it would then be forgotten as rare.
    """
    is_scattered = has_many_values(counts) and counts[counts < _RARE_ROWS].sum() > counts.sum() / 4
    glance = " ".join(map(str, found[:: 1 + len(found) // _GLANCE]))
    if (is_declared and not is_scattered) or not re.search(r"\d|True|False", glance):
        return "category"
    for kind in ("number", "time"):
        holds, garbled = _holds(kind, found, counts, is_scattered)
        if holds and len(garbled) and not is_declared:
            raise unreadable(name, f"{kind}s", garbled[0])
        if holds and not len(garbled):
            return kind
    if is_scattered and not is_declared:
        texts = [str(value).strip() for value in found[:: 1 + len(found) // _GLANCE]]
        amounts = list(filter(_FORMATTED.fullmatch, texts))
        unread = [text for text in amounts if np.isnan(_number(text))]
        if unread and len(amounts) > 0.9 * len(texts):
            raise unreadable(name, "numbers or dates", unread[0])
    return "category"


def unreadable(name: Any, what: str, value: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} holds {what}, and {value!r} cannot be read as one without a guess. "
        "Convert it, as with pandas.to_numeric or to_datetime, or if it holds names or codes, give "
        "it the category dtype."
    )


def is_marker(value: Any) -> bool:
    return isinstance(value, str) and value.strip().casefold() in _MARKERS


def spelling(level: Any) -> Any:
    """Return what the ways of writing one level share: "M" and " m", or 7, "7.0" and "007"."""
    text = str(level).strip().casefold()
    number = {"true": 1.0, "false": 0.0}.get(text) if text.isalpha() else _number(level)
    return text if number is None or not abs(number) < 2**53 else number


def _holds(
    kind: Kind, found: np.ndarray, counts: np.ndarray, is_scattered: bool
) -> tuple[bool, np.ndarray]:
    """Tell whether the column is of this kind; also return the values that are garbled if so."""
    if np.isnan(parse(found[:: 1 + len(found) // _GLANCE], kind).amounts).mean() > 0.9:
        return False, found[:0]
    amounts, is_marker, is_word, is_garbled = parse(found, kind)
    is_read, is_stray = ~np.isnan(amounts), is_word | is_garbled
    texts = [value.strip() if isinstance(value, str) else "" for value in found[is_read]]
    n_padded = counts[is_read] @ [bool(_PADDED.fullmatch(text)) for text in texts]
    # Many values that mix letters and digits are codes, as on tickets or in diagnoses.
    n_coded = sum(any(map(str.isdigit, str(value))) for value in found[is_word])
    is_code = n_padded > counts.sum() / 100 or n_coded > max(is_read.sum() / 20, 2)
    if is_code or is_read.sum() <= is_stray.sum():
        return False, found[:0]
    # Digits alone may be codes that were made text on purpose. A stray says that a file did it.
    is_evident = kind == "time" or is_marker.any() or is_stray.any() or not all(texts)
    if has_many_values(counts[is_read]):
        holds = is_evident or is_scattered or np.mean(amounts[is_read] % 1 != 0) > 0.1
    else:  # Among a few numbers, a common "3+" or "many" is one more level.
        is_level = is_garbled.any() or counts[is_word].sum() > max(counts.sum() / 50, 1)
        holds = is_evident and (kind == "time" or not is_level)
    return bool(holds), found[is_garbled]


def _number(value: Any) -> float:
    if isinstance(value, np.timedelta64 | np.datetime64):
        return np.nan
    try:
        return float(value.replace("−", "-") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        return np.nan


def _seconds(value: Any) -> float:
    """Read the times that can be read in one way only. A time of day counts from midnight."""
    if isinstance(value, timedelta | np.timedelta64):
        return pd.Timedelta(value).total_seconds()
    value = value.start_time if isinstance(value, pd.Period) else value
    text = str(value).strip() if isinstance(value, str | date | time | np.datetime64) else ""
    if _CLOCK.fullmatch(text):
        return sum(float(part) * 60**place for place, part in enumerate(text.split(":")[::-1]))
    try:
        if parts := _YEAR_FIRST.fullmatch(text):
            moment = datetime.fromisoformat("{}-{:0>2}-{:0>2}{}".format(*parts.groups()))
        elif _NAMED_MONTH.fullmatch(text):
            moment = pd.Timestamp(text).to_pydatetime()
        else:
            return np.nan
    except ValueError:
        return np.nan
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()
