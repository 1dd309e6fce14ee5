import numpy as np
import pandas as pd
import polars as pl
import pytest

from skrank import ConsensusSelector, PanelSelector


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_a_raw_table_keeps_its_dtypes(container):
    rng = np.random.default_rng(0)
    days, job = rng.integers(300, size=400), rng.choice(["cook", "nurse"], 400)
    day = pd.Timestamp("2020") + pd.to_timedelta(days, "D")
    X = container(pd.DataFrame({"day": day, "noise": rng.normal(size=400), "job": job}))
    selector = ConsensusSelector(PanelSelector(2), cv=2, random_state=0)
    assert selector.fit_transform(X, days / 100 + (job == "cook")).equals(X[["day", "job"]])
