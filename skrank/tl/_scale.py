"""The scale of an AnnData's matrix, and what each tool does about it."""

import math
from typing import Any, NamedTuple

import numpy as np

from skrank._core.checks import check_choice
from skrank._core.matrix.scale import ASK, Scale, check_scale, read_scale
from skrank._core.matrix.survey import survey_values
from skrank.selection._statistics.loads import shows_counts
from skrank.tl._adata import layer_names


class Values(NamedTuple):
    """How to test a matrix."""

    normalize: bool | np.ndarray  # As `rank_tests` takes it.
    log_base: float | None  # Of the values that are tested. NaN leaves no fold changes.
    record: dict[str, Any]  # For `uns`.
    counts: Scale | None  # How to read counts off the matrix, if it holds them or shows them.


def read_values(
    adata: Any,
    X: Any,
    is_x: bool,
    scale: str,
    log_base: float | None,
    normalize: bool | str,
    n_jobs: int | None,
    verbose: bool,
) -> Values:
    """Decide, in one pass, whether to normalise a validated matrix. `is_x` if it is ``adata.X``."""
    check_choice(normalize, "normalize", ("auto", True, False))
    check_scale(scale, log_base)
    survey = survey_values(X, n_jobs, verbose)
    found = read_scale(survey, scale, log_base, _noted_base(adata, is_x), X.shape[1])
    is_asked = normalize != "auto" and bool(normalize)
    if survey.n_negative and (found is None or found.name == "counts" or is_asked):
        raise ValueError(
            f"The matrix has {survey.n_negative:,} negative values, so it looks scaled. Point to "
            f"counts or log-normalised values with {_elsewhere(adata)}. To rank signed values as "
            'they are, pass scale="linear".'
        )
    found = found or (Scale("counts", None, "given") if is_asked else _ask(adata))
    if is_asked and found.name == "log":
        raise ValueError(
            f"normalize=True is for counts, but the matrix holds logarithms ({found.evidence}). "
            'Leave normalize out or, if they are counts after all, pass scale="counts".'
        )
    shown = found if shows_counts(found) else read_scale(survey, "auto", None, None, X.shape[1])
    counts = shown if shows_counts(shown) else None
    if not (found.name == "counts" if normalize == "auto" else normalize):
        # A ratio of the means of signed values, which may be centred, says nothing.
        is_signed = found.name == "linear" and survey.n_negative
        return Values(
            False, math.nan if is_signed else found.log_base, _record(found, False), counts
        )
    totals = True if survey.totals is None else survey.totals
    return Values(totals, math.e, _record(found, True), counts)


def check_unlogged(
    adata: Any, X: Any, is_x: bool, scale: str, n_jobs: int | None
) -> dict[str, Any]:
    """Refuse logarithms, and return the record of the scale. Only "auto" costs a pass."""
    check_scale(scale, None)
    found = Scale(scale, None, "given")
    if scale == "auto":
        survey = survey_values(X, n_jobs)
        if survey.n_negative:
            raise ValueError(
                f"Negative values in data, which must hold counts. Point to counts with "
                f"{_elsewhere(adata)}."
            )
        found = read_scale(survey, scale, None, _noted_base(adata, is_x), X.shape[1]) or _ask(adata)
    if found.name == "log":
        raise ValueError(
            f"The matrix holds logarithms ({found.evidence}), but the model is of counts. Point to "
            f'counts with {_elsewhere(adata)}, or pass scale="linear" to fit these values anyway.'
        )
    return _record(found, False)


def _noted_base(adata: Any, is_x: bool) -> float | None:
    """scanpy's note speaks of X. It says nothing of a layer, or of when `.raw` was set."""
    if not is_x or "log1p" not in adata.uns:
        return None
    return float(adata.uns["log1p"].get("base") or math.e)


def _ask(adata: Any) -> Scale:
    raise ValueError(
        f"The matrix has fractional values that do not show one scale. {ASK} Or point to another "
        f"matrix with {_elsewhere(adata)}."
    )


def _elsewhere(adata: Any) -> str:
    layers = layer_names(adata)
    return f"layer (one of {layers}) or use_raw=True" if layers else "layer or use_raw=True"


def _record(scale: Scale, normalized: bool) -> dict[str, Any]:
    record = {"scale": scale.name, "evidence": scale.evidence, "normalized": normalized}
    return record if scale.log_base is None else record | {"log_base": scale.log_base}
