"""Run the five main estimators from an install that has no extras."""

from importlib.resources import files
from importlib.util import find_spec

import numpy as np
from sklearn.datasets import load_breast_cancer

import skrank

if __name__ == "__main__":
    assert "site-packages" in skrank.__file__ and (files("skrank") / "py.typed").is_file()
    assert not any(map(find_spec, ["matplotlib", "anndata", "dask", "polars"]))
    counts = skrank.datasets.make_counts(random_state=0)
    for selector in (skrank.RankCorrSelector(10), skrank.SPASelector(10)):
        chosen = selector.fit(counts.data, counts.target).get_support(indices=True)
        assert np.isin(chosen, counts.markers).all()
    loadings = skrank.SampledNMF(5, random_state=0).fit_transform(counts.data)
    assert np.allclose(loadings.sum(), counts.data.sum(), rtol=0.01)
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    assert skrank.RUVDebiaser("mean texture").fit_transform(X, y).shape == (569, 29)
    assert skrank.BuDROClassifier("mean texture", random_state=0).fit(X, y).score(X, y) > 0.9
    print("All five estimators ran from", skrank.__file__)
