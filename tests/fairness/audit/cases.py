import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


def applicants(n=400, sexes=("f", "m")):
    rng = np.random.default_rng(0)
    male = rng.integers(2, size=n)
    X = pd.DataFrame(
        {"sex": np.array(sexes)[male], "age": rng.integers(18, 70, n), "test": rng.normal(size=n)}
    )
    y = np.where(X["test"] + male + rng.normal(size=n) > 0.8, "hire", "decline")
    encode = make_column_transformer((OneHotEncoder(), [0]), ("passthrough", [1, 2]))
    return make_pipeline(encode, LogisticRegression(solver="newton-cholesky")).fit(X, y), X, y
