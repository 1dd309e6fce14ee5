"""The observed mode: regress the features on the protected terms within subgroups."""

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank._core.table.reading import refuse_infinity
from skrank._core.table.typed import Schema, Table
from skrank.fairness._ruv.design import Design
from skrank.fairness._ruv.training import Training, dense_runs

MAX_SUMS = 2**28
_NEGLIGIBLE = 1e-10


def estimate_effects(training: Training, design: Design, features: np.ndarray) -> np.ndarray:
    """Return the effect of each term on each feature: NaN if it cannot be estimated.

    A row counts if it has all its protected values. A feature with missing values gets a
    regression of its own, on the rows that have it.
    """
    n_groups, n_terms = training.n_subgroups, design.n_terms
    if n_groups * n_terms > MAX_SUMS:
        raise ValueError(
            f"{n_groups:,} subgroups by {n_terms:,} protected levels are over the limit of "
            f"{MAX_SUMS:,} sums. Merge subgroups or levels."
        )
    moments = training.sum(_moments, design=design, n_groups=n_groups)
    effects, rank = _regress(*moments)
    _check_estimable(rank, moments, design, training.schema)

    incomplete = features[~np.isfinite(effects[:, features]).all(axis=0)]
    step = max(1, MAX_SUMS // 16 // (n_terms * (n_groups + n_terms)))
    for start in range(0, len(incomplete), step):
        batch = incomplete[start : start + step]
        stacked = training.sum(
            _moments_where_present, design=design, n_groups=n_groups, columns=batch
        )
        for position, *own in zip(batch, *stacked, strict=True):
            own_effects, rank = _regress(*own)
            effects[:, position] = own_effects[:, 0] if rank else np.nan
    return design.centre(effects[:, features])


def _zeros(n_groups: int, n_terms: int, n_columns: int) -> tuple[np.ndarray, ...]:
    """The subgroups' weights and sums of terms, terms by terms, and the same for the columns."""
    shapes = (n_groups, n_terms), (n_terms, n_terms), (n_groups, n_columns), (n_terms, n_columns)
    return np.zeros(n_groups), *map(np.zeros, shapes)


def _moments(
    table: Table, subgroups: np.ndarray, weights: np.ndarray, design: Design, n_groups: int
) -> tuple[np.ndarray, ...]:
    sums = _zeros(n_groups, design.n_terms, table.shape[1])
    for block, codes, mass in dense_runs(table, subgroups, weights):
        _add_moments(block, *design.encode(block), codes, mass, *sums)
    if not np.isfinite(sums[-1]).all():
        refuse_infinity(table)
    return sums


def _moments_where_present(
    table: Table,
    subgroups: np.ndarray,
    weights: np.ndarray,
    design: Design,
    n_groups: int,
    columns: np.ndarray,
) -> tuple[np.ndarray, ...]:
    stacked = [np.zeros((len(columns), *s.shape)) for s in _zeros(n_groups, design.n_terms, 1)]
    for block, codes, mass in dense_runs(table, subgroups, weights):
        encoded = design.encode(block)
        for position, *sums in zip(columns, *stacked, strict=True):
            column = frozen(block[:, position : position + 1])
            present = frozen(mass * ~np.isnan(column[:, 0]))
            _add_moments(column, *encoded, codes, present, *sums)
    return tuple(stacked)


def _regress(
    totals: np.ndarray, term_sums: np.ndarray, gram: np.ndarray, sums: np.ndarray, cross: np.ndarray
) -> tuple[np.ndarray, int]:
    """Solve least squares after centring within subgroups; also return the rank."""
    term_means = term_sums / np.where(totals > 0, totals, 1)[:, None]
    directions, spreads = _varying_directions(gram - term_means.T @ term_sums, gram)
    with np.errstate(invalid="ignore"):
        return (directions / spreads) @ (directions.T @ (cross - term_means.T @ sums)), len(spreads)


def _varying_directions(centred: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))[:, None]
    spreads, directions = np.linalg.eigh(centred / scale / scale.T)
    varies = spreads > _NEGLIGIBLE
    return directions[:, varies] / scale, spreads[varies]


def _check_estimable(
    rank: int, moments: tuple[np.ndarray, ...], design: Design, schema: Schema
) -> None:
    """Whatever varies among the rows must vary within some subgroup."""
    if rank == design.n_terms - design.is_category.sum():
        return
    totals, term_sums, gram = moments[:3]
    if not totals.any():
        raise ValueError("No row has all of its protected values, so no effect can be estimated.")
    overall = term_sums.sum(axis=0)
    centred = gram - np.outer(overall, overall) / totals.sum()
    if not rank or rank < len(_varying_directions(centred, gram)[1]):
        within = gram.diagonal() - (term_sums[totals > 0] ** 2).T @ (1 / totals[totals > 0])
        stuck = (within <= _NEGLIGIBLE * gram.diagonal()) & (gram.diagonal() > 0)
        labels = np.array(design.labels(schema))[stuck].tolist()
        raise ValueError(
            "The protected effect cannot be estimated: no subgroup varies in "
            f"{', '.join(map(repr, labels[:5])) or 'one combination of the protected columns'}. "
            "Give coarser subgroups (by default they come from y), or merge rare levels."
        )


@kernel
def _add_moments(
    block: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    subgroups: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    term_sums: np.ndarray,
    gram: np.ndarray,
    sums: np.ndarray,
    cross: np.ndarray,
) -> None:
    """Add each weighted row with no missing `values` to the arrays that `_zeros` describes."""
    for i in range(block.shape[0]):
        weight, group = weights[i], subgroups[i]
        for a in range(terms.shape[1]):
            if values[i, a] != values[i, a]:
                weight = 0.0
        if weight == 0:
            continue
        totals[group] += weight
        for j in range(block.shape[1]):
            sums[group, j] += weight * block[i, j]
        for a in range(terms.shape[1]):
            term, value = terms[i, a], weight * values[i, a]
            term_sums[group, term] += value
            for b in range(terms.shape[1]):
                gram[term, terms[i, b]] += value * values[i, b]
            for j in range(block.shape[1]):
                cross[term, j] += value * block[i, j]


@kernel
def shift_rows(
    block: np.ndarray,
    features: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    moves: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write the `features` of `block`, plus each term's value times its `moves`, to `out`.

    A missing term moves nothing. Returns the number of infinities in the whole block.
    """
    infinities = 0
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            infinities += abs(block[i, j]) == np.inf
        for c in range(len(features)):
            out[i, c] = block[i, np.uintp(features[c])]
        for a in range(terms.shape[1]):
            term, value = terms[i, a], values[i, a]
            if value == value:
                for c in range(len(features)):
                    out[i, c] += value * moves[term, c]
    return infinities
