import pandas as pd
import pytest

from skrank.ranking import aggregate_ranks, top_k_spearman


def test_a_table_of_whole_ranks_is_not_taken_for_lists_of_items():
    ranks = pd.DataFrame({"a": [2, 3, 1, 4], "b": [3, 2, 1, 4]})
    for call in lambda: aggregate_ranks(ranks), lambda: top_k_spearman(ranks["a"], ranks["b"]):
        with pytest.raises(ValueError, match="ranks or items"):
            call()
    assert aggregate_ranks(ranks.to_dict())["item"].iloc[0] == 2
    assert aggregate_ranks(ranks.to_dict("list"))["item"].iloc[-1] == 4
