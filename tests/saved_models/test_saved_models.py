import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import skrank
from tests.saved_models.save import outputs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("*.pkl")), ids=lambda path: path.stem)
def test_models_of_every_release_give_the_output_that_they_gave(path):
    for model, X, expected in pickle.loads(path.read_bytes())["cases"]:
        found = outputs(model, X)
        for name, values in expected.items():
            assert_allclose(found[name], values, rtol=1e-5, atol=1e-5, err_msg=f"{model}: {name}")


def test_this_release_has_saved_its_models_and_the_first_used_the_oldest_xgboost():
    assert (HERE / f"{skrank.__version__}.pkl").exists()
    assert pickle.loads((HERE / "0.1.0.pkl").read_bytes())["xgboost"] == "3.0.0"
