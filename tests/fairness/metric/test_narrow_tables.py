import numpy as np
import pandas as pd

from skrank import FairProjector


def test_a_narrow_table_loses_its_best_proxy_and_keeps_the_rest():
    rng = np.random.default_rng(0)
    race = rng.integers(4, size=5000)
    X = pd.DataFrame(
        {
            "race": pd.Categorical(race),
            "strong": rng.normal(2 * (race % 2)),
            "weak": rng.normal(0.4 * (race // 2)),
        }
    )
    points = FairProjector("race").set_output(transform="pandas").fit_transform(X)
    assert points["strong"].std() < 0.1
    assert np.corrcoef(points["weak"], X["weak"])[0, 1] > 0.99
