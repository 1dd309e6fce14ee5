"""What the distinct values of a column of text or objects are: numbers, times or names."""

import re
from datetime import UTC, date, datetime, timedelta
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
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_PADDED = re.compile(r"0\d+")
# Amounts and dates that can be read in more ways than one, or only with their unit.
_FORMATTED = re.compile(
    r"[-+(<>~]?\s?[$€£¥]?\s?-?(\d{1,3}([,.']\d{3})+|\d+)([.,]\d+)?\s?[%$€£¥+)]?( [a-zA-Z/]+)?"
    r"|\d+[.,]\d+[a-zA-Z]{1,3}"
    r"|(\d\d?[/.-](\d\d?|[a-zA-Z]{3})[/.-](\d\d|\d{4})|\d{4}/\d\d?/\d\d?)( \d\d?:.*)?"
)
_RARE_ROWS = 5
_GLANCE = 200
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Parsed(NamedTuple):
    """Distinct values read as amounts. What is none is NaN, and a marker, a word or garbled."""

    amounts: np.ndarray
    is_marker: np.ndarray
    is_word: np.ndarray  # It has no digit, so no amount is lost with it.
    is_garbled: np.ndarray


def parse(found: np.ndarray, kind: Kind) -> Parsed:
    """Read each value as a number, or as a time in seconds."""
    amounts = np.fromiter(map(_number if kind == "number" else _seconds, found), float, len(found))
    is_marker, is_word, is_garbled = np.zeros((3, len(found)), dtype=bool)
    for place in np.flatnonzero(np.isnan(amounts)):
        text = str(found[place]).strip().casefold()
        has_digit = any(map(str.isdigit, text))
        (is_marker if text in _MARKERS else is_garbled if has_digit else is_word)[place] = True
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
        if _holds(kind, found, counts, is_scattered, name):
            return kind
    if is_scattered:
        texts = [str(value).strip() for value in found[:: 1 + len(found) // _GLANCE]]
        amounts = list(filter(_FORMATTED.fullmatch, texts))
        unread = [text for text in amounts if np.isnan(_number(text))]
        if unread and len(amounts) > 0.9 * len(texts):
            raise unreadable(name, "numbers or dates", unread[0])
    return "category"


def unreadable(name: Any, what: str, value: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} holds {what}, and {value!r} cannot be read as one without a guess. "
        "Convert the column, as with pandas.to_numeric or to_datetime, or drop it."
    )


def is_marker(value: Any) -> bool:
    return isinstance(value, str) and value.strip().casefold() in _MARKERS


def spelling(level: Any) -> Any:
    """Return what the ways of writing one level share: "M" and " m", or 7, "7.0" and "007"."""
    text = str(level).strip().casefold()
    number = {"true": 1.0, "false": 0.0}.get(text) if text.isalpha() else _number(level)
    return text if number is None or not abs(number) < 2**53 else number


def _holds(
    kind: Kind, found: np.ndarray, counts: np.ndarray, is_scattered: bool, name: Any
) -> bool:
    if np.isnan(parse(found[:: 1 + len(found) // _GLANCE], kind).amounts).mean() > 0.9:
        return False
    amounts, is_marker, is_word, is_garbled = parse(found, kind)
    is_read, is_stray = ~np.isnan(amounts), is_word | is_garbled
    texts = [value.strip() if isinstance(value, str) else "" for value in found[is_read]]
    is_padded = np.array([bool(_PADDED.fullmatch(text)) for text in texts], dtype=bool)
    if is_read.sum() <= is_stray.sum() or counts[is_read][is_padded].sum() > counts.sum() / 100:
        return False
    is_fraction = kind == "time" or np.mean(amounts[is_read] % 1 != 0) > 0.1
    if is_garbled.any():  # Beside whole numbers, many are codes, as on tickets.
        if is_scattered and (is_fraction or is_garbled.sum() <= max(is_read.sum() / 20, 2)):
            raise unreadable(name, f"{kind}s", found[is_garbled][0])
        return False
    # Digits alone may be codes that were made text on purpose. A stray says that a file did it.
    is_evident = kind == "time" or is_marker.any() or not all(texts)
    if has_many_values(counts[is_read]):
        return bool(is_evident or is_scattered or is_fraction or is_word.any())
    return bool(is_evident and (kind == "time" or not is_word.any()))


def _number(value: Any) -> float:
    try:
        return np.nan if isinstance(value, np.timedelta64 | np.datetime64) else float(value)
    except (TypeError, ValueError):
        return np.nan


def _seconds(value: Any) -> float:
    if isinstance(value, timedelta | np.timedelta64):
        return pd.Timedelta(value).total_seconds()
    is_moment = isinstance(value, date | np.datetime64)
    if not (is_moment or (isinstance(value, str) and _ISO_DATE.match(value.strip()))):
        return np.nan
    try:
        moment = datetime.fromisoformat(str(value).strip())
    except ValueError:
        return np.nan
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()
