"""Fit what happens to the features, and say where that falls short."""

import warnings

import numpy as np

from skrank._core.table.typed import Schema
from skrank.fairness._ruv.grouping import MAX_GROUPS
from skrank.fairness._ruv.removal import Removal
from skrank.fairness._ruv.repair import Repair
from skrank.fairness._ruv.sample import draw_sample
from skrank.fairness._ruv.summary import summarize
from skrank.fairness._ruv.training import Training
from skrank.fairness._ruv.trials import try_repair

_SAMPLE_VALUES = 2**22
_SAMPLE_ROWS = 2**14, 2**17


def check_features(
    schema: Schema, features: np.ndarray, numbers: np.ndarray, moves_levels: bool
) -> None:
    """Require a column that can move, and name those that cannot."""
    if not len(features if moves_levels else numbers):
        raise ValueError(
            f"X's {len(schema.kinds)} feature(s) leave nothing to debias: all are protected, "
            f"empty or {'identifiers' if moves_levels else 'not numeric'}. Add other columns."
        )
    if not moves_levels and len(others := np.setdiff1d(features, numbers)):
        warnings.warn(
            f"{_listed(schema, others)} will pass through without being debiased, since a linear "
            "shift moves only numbers. Encode or drop them, or name the protected columns and "
            "use keep_levels=True.",
            stacklevel=3,
        )


def repair_features(
    training: Training, named: np.ndarray, features: np.ndarray, strength: float
) -> tuple[Repair, np.ndarray, np.ndarray]:
    """Return the repair, its summary, and the numeric columns that have no bins."""
    n_rows = int(np.clip(_SAMPLE_VALUES // len(features), *_SAMPLE_ROWS))
    sample = draw_sample(training, named, features, n_rows)
    if sample is None:
        raise ValueError(
            f"The protected columns make over {MAX_GROUPS:,} groups, which is the limit. Protect "
            "fewer columns, merge their levels, or use keep_levels=False."
        )
    scales = sample.scales(features)
    repair, new, flattened, is_withdrawn = try_repair(sample, scales, strength)
    if is_withdrawn:
        warnings.warn(
            "The features are left unchanged. Their gaps are faint, and X has so few distinct rows "
            "that closing them would tell more of the group than they do, since equal rows must "
            "move together. Add columns, or use keep_levels=False for a linear model.",
            stacklevel=3,
        )
    if flattened:
        warnings.warn(
            f"{_listed(training.schema, np.concatenate([s.columns for s in flattened]))} became "
            "constant. X has so few distinct rows that nothing else closes the gap, since equal "
            "rows must move together. Add columns, or use keep_levels=False for a linear model.",
            stacklevel=3,
        )
    numbers = features[np.array(training.schema.kinds)[features] == "number"]
    discrete = np.setdiff1d(numbers, [each.columns[0] for each in scales if each.is_bin.any()])
    return repair, summarize(sample, scales, new, is_shifted=False), discrete


def summarize_shift(
    training: Training, named: np.ndarray, features: np.ndarray, removal: Removal
) -> np.ndarray | None:
    """Return the summary of a linear shift, or None if there are too many groups for one."""
    if len(stuck := removal.features[np.isnan(removal.effects).all(axis=0)]):
        warnings.warn(
            f"The effect on {_listed(training.schema, stuck)} cannot be estimated: where it is "
            "present, no subgroup varies in the protected columns. It passes through unchanged; "
            "consider dropping it.",
            stacklevel=3,
        )
    if (sample := draw_sample(training, named, features, _SAMPLE_ROWS[0] // 2)) is None:
        return None
    shifted = removal.apply(sample.table, np.float64).T
    new = dict(zip(removal.features.tolist(), shifted, strict=True))
    return summarize(sample, sample.scales(features, joins_blocks=False), new, is_shifted=True)


def _listed(schema: Schema, positions: np.ndarray) -> str:
    names = ", ".join(repr(schema.name(position)) for position in positions[:5])
    return names if len(positions) <= 5 else f"{names} and {len(positions) - 5} more"
