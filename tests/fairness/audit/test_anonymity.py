import numpy as np
import pandas as pd
import pytest

from skrank.fairness._audit.anonymity import _hidden_groups


@pytest.mark.parametrize("seed", range(20))
def test_no_tiny_cell_follows_from_the_totals_and_the_cells_that_are_shown(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(5, 90, (2, 5))
    sizes[tiny := (rng.integers(2), rng.integers(5))] = 1
    counts = pd.Series(sizes.ravel(), [f"{sex} & {job}" for sex in "fm" for job in "abcde"])
    is_shown = ~counts.index.isin(_hidden_groups("sex & job", counts))
    totals = np.kron(np.eye(2), np.ones(5)), np.kron(np.ones(2), np.eye(5))
    known = np.vstack([*totals, np.eye(10)[is_shown]])
    wanted = np.eye(10)[np.ravel_multi_index(tiny, sizes.shape)]
    assert np.linalg.matrix_rank(np.vstack([known, wanted])) > np.linalg.matrix_rank(known)
    assert is_shown.sum() == 6
