import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skrank.selection._markers import MarkerSelector


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_selectors_of_the_first_release_keep_their_normal_p_values():
    paths = (Path(__file__).parents[1] / "saved_models").glob("0.1.0*.pkl")
    saved = [case[0] for path in paths for case in pickle.loads(path.read_bytes())["cases"]]
    selectors = [each for each in saved if isinstance(each, MarkerSelector) and each.rank_tests_]
    assert len(selectors) >= 3
    for selector in selectors:
        table = selector.marker_table(all_features=True)
        expected = 2 * stats.norm.sf(abs(selector.rank_tests_.z)).ravel()
        assert_allclose(sorted(table["p_value"]), sorted(expected))
        assert table.equals(selector.marker_table(all_features=True, tie_correct=True))
        with pytest.raises(ValueError, match="Fit it again"):
            selector.marker_table(tie_correct=False)
