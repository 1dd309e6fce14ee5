import pickle
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_model_saved_under_the_oldest_xgboost_predicts_as_it_did():
    saved = pickle.loads(Path(__file__).with_name("budro-0.1.0.pkl").read_bytes())
    assert saved["xgboost"] == "3.0.0"
    X = pd.DataFrame(saved["X"])
    for case in saved["cases"]:
        model = case["model"]
        assert_allclose(model.predict_proba(X), case["probabilities"], atol=1e-6)
        assert_allclose(
            model.predict_contributions(X).sum(-1), model.decision_function(X), atol=1e-4
        )
        assert_allclose(model.fair_metric_.transform(X), case["points"], atol=1e-12)
        assert_allclose(model.transport_plan_.sum(axis=1), 1)
