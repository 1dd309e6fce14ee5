import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_selector

from skrank import BuDROClassifier, FairProjector, RUVDebiaser


def people(n):
    rng = np.random.default_rng(0)
    race, age, score = rng.choice(list("abcd"), n), rng.integers(20, 40, n), rng.normal(size=n)
    return pd.DataFrame(
        {
            "race": race,
            "race_code": pd.Series(race).map({"a": 7, "b": 1, "c": 4, "d": 2}),
            "is_b": race == "b",
            "not_b": np.where(race == "b", "no", "yes"),
            "age": age,
            "log_age": np.log(age),
            "is_old": age >= 30,
            "score": score,
            "rescaled": (3 - 2 * score).astype(np.float32),
            "near_score": score + 0.01 * rng.normal(size=n),
            "like_score": score + 0.3 * rng.normal(size=n),
            "age_band": age // 5,
            "constant": 1.0,
        }
    )


def copies(X, protected, weights=None):
    return FairProjector(protected).fit(X, sample_weight=weights).copies_.index.tolist()


@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize(
    ("protected", "expected"),
    [
        ("race", ["race_code", "is_b", "not_b"]),
        ("is_b", ["race", "race_code", "not_b"]),
        ("age", ["log_age"]),
        ("score", ["rescaled", "near_score"]),
    ],
)
def test_copies_are_found_and_mere_correlates_are_not(n, protected, expected):
    assert copies(people(n), protected) == expected


def with_typos(values, share, seed=1):
    """Shuffle the values of that share of the rows, the first among them."""
    rng, values = np.random.default_rng(seed), np.array(values)
    rows = np.union1d(0, rng.choice(len(values), int(share * len(values)), replace=False))
    values[rows] = rng.choice(values, len(rows))
    return values


def census(n, seed=0):
    rng = np.random.default_rng(seed)
    race = rng.choice(["white", "black", "asian", "other"], n, p=[0.7, 0.2, 0.08, 0.02])
    columns = {"sex": rng.choice(["F", "M"], n), "age": rng.integers(18, 80, n), "race": race}
    return pd.DataFrame(columns | {"pay": rng.lognormal(size=n), "owns": rng.integers(2, size=n)})


NOISE = np.random.default_rng(5).random(20_000)
CODINGS = {
    "same": ("sex", lambda X: X["sex"]),
    "numbers": ("sex", lambda X: np.where(X["sex"] == "F", 2, 1)),
    "jittered": ("sex", lambda X: (X["sex"] == "F") + 0.01 * NOISE[: len(X)]),
    "set or missing": ("sex", lambda X: np.where(X["sex"] == "F", 1, np.nan)),
    "mostly missing": ("sex", lambda X: X["sex"].where(NOISE[: len(X)] < 0.3)),
    "spellings": ("sex", lambda X: X["sex"].where(NOISE[: len(X)] < 0.6, X["sex"] + "ale")),
    "unknown": ("sex", lambda X: X["sex"].where(NOISE[: len(X)] < 0.4, "Unknown")),
    "declined": ("sex", lambda X: X["sex"].where(NOISE[: len(X)] < 0.7, "Rather not say")),
    "gaps as 9": ("sex", lambda X: np.where(NOISE[: len(X)] < 0.15, 9, X["sex"] == "F")),
    "titles": ("sex", lambda X: (X["sex"] == "F") + 2 * (NOISE[: len(X)] * 3).astype(int)),
    "dummy": ("race", lambda X: X["race"] == "black"),
    "codes": ("race", lambda X: X["race"].map({"white": 9, "black": 1, "asian": 5, "other": 2})),
    "birth year": ("age", lambda X: 2020 - X["age"] - (NOISE[: len(X)] < 0.5)),
    "birthday": ("age", lambda X: pd.Timestamp(0) - pd.to_timedelta(X["age"] * 365, "D")),
    "with a code": ("age", lambda X: (X["age"] * 12).where(NOISE[: len(X)] > 0.01, -99999)),
    "as words": ("age", lambda X: "aged " + X["age"].astype(str)),
    "logarithm": ("pay", lambda X: np.log(X["pay"])),
}


@pytest.mark.parametrize(("n", "typos"), [(1000, 0.001), (1000, 0.04), (20_000, 0.02)])
@pytest.mark.parametrize("coding", CODINGS)
def test_a_copy_with_typos_is_found_however_it_is_coded(coding, n, typos):
    (protected, code), X = CODINGS[coding], census(n)
    assert copies(X.assign(twin=with_typos(code(X), typos)), protected) == ["twin"]


@pytest.mark.parametrize("n", [30, 300, 6000])
@pytest.mark.parametrize("protected", ["sex", "age", "race", "pay", "owns"])
def test_rare_dummies_identifiers_and_proxies_are_no_copies(n, protected):
    for seed in range(3):
        X = census(n, seed)
        X = X.assign(**{f"row{i}": np.arange(n) == i for i in range(8)}, serial=NOISE[:n])
        X["id"] = [f"person {i}" for i in range(n)]
        if n > 100:
            X["proxy"] = with_typos(X[protected], 0.5)
        weights = np.where(np.arange(n) < 8, 3, 1)
        assert copies(X, protected) == copies(X, protected, weights) == []


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("form", ["named", "array", "sparse", "prefixed", "shuffled"])
def test_the_rest_of_a_one_hot_block_is_protected(form, drop_first):
    X = pd.get_dummies(census(3000), drop_first=drop_first, dtype=float)
    X.loc[X["race_white"].idxmax(), "race_black"] = 1
    X = X.sample(frac=1, axis=1, random_state=0) if form == "shuffled" else X
    X = X.assign(apart=NOISE[3000:6000], pregnant=(X["sex_M"] == 0) & (NOISE[:3000] < 0.1))
    given = {"array": X.to_numpy(float), "sparse": sparse.csr_array(X.to_numpy(float))}
    given = given.get(form, X.add_prefix("encoder__") if form == "prefixed" else X)
    for name in ("race_black", "sex_M"):
        found = FairProjector(X.columns.get_loc(name)).fit(given).protected_
        assert sorted(X.columns[found]) == sorted(X.filter(like=name[:4]))


@pytest.mark.parametrize(
    "code",
    [
        lambda ones: ones.astype("category"),
        lambda ones: ones.map({0: "No", 1: "Yes"}.get),
        lambda ones: ones + 1,
        lambda ones: (ones - ones.mean()) / ones.std(),
    ],
)
def test_a_one_hot_block_is_found_in_any_coding(code):
    X = census(2000)
    ones = code(pd.get_dummies(X.pop("race"), prefix="race", dtype=int))
    assert copies(X.join(ones), "race_black") == ["race_asian", "race_other", "race_white"]


def test_neighbours_that_never_meet_are_a_block_whatever_their_names():
    X = census(3000)
    ones = pd.get_dummies(X.pop("race"), dtype=int)
    assert copies(X.join(ones[["black", "asian"]]), "black") == ["asian"]
    spouses = ones.add_prefix("his").apply(with_typos, share=0.02)[["hiswhite"]]
    assert {"white", "asian", "other"} <= set(copies(X.join([ones, spouses]), "black"))


def test_the_column_behind_a_protected_dummy_is_protected():
    X = census(3000).assign(state=lambda X: NOISE[:3000].round(1).astype(str) + "s")
    X = X.join(pd.get_dummies(X["state"], prefix="in"))
    assert copies(X, "in_0.3s") == ["state", *X.filter(like="in_").columns.drop("in_0.3s")]


@pytest.mark.parametrize("estimator", [BuDROClassifier, FairProjector, RUVDebiaser])
def test_a_near_copy_changes_nothing_is_reported_and_can_be_left_alone(estimator):
    X = census(1000).assign(gender=lambda X: X["sex"])
    X.loc[0, "gender"] = {"F": "M", "M": "F"}[X.loc[0, "sex"]]
    y = (X["sex"] == "M") + NOISE[:1000] + X["owns"] / 2 > 1.2
    flipped = X.assign(gender=X["gender"].map({"F": "M", "M": "F"}))

    def ignores_gender(fitted):
        method = getattr(fitted, "predict_proba", None) or fitted.transform
        return np.array_equal(method(X), method(flipped))

    options = {"n_estimators": 10} if estimator is BuDROClassifier else {}
    fitted = estimator("sex", **options).fit(X, y)
    assert fitted.copies_.to_dict("index") == {
        "gender": {"copy_of": "sex", "relation": "relabelled", "agreement": pytest.approx(0.999)}
    }
    assert ignores_gender(fitted)
    fitted = estimator("sex", protect_copies=False, **options).fit(X, y)
    assert fitted.copies_.empty and not ignores_gender(fitted)


def test_repeating_rows_makes_no_copies_of_a_continuous_column():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)).repeat(5, axis=0))
    assert copies(X, 0) == []


def test_the_last_one_hot_column_is_the_complement_of_the_others():
    X = pd.get_dummies(people(2000)[["score", "race"]]).astype(float)
    matrix = sparse.csr_array(X.to_numpy())
    assert FairProjector([1, 2, 3]).fit(matrix).protected_.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_a_column_selector_works_on_any_frame(container):
    assert copies(container(people(200)), make_column_selector("^age$")) == ["log_age"]


@pytest.mark.parametrize(
    ("protected", "message"),
    [
        ("Race", "did you mean 'race'"),
        (make_column_selector("^sex"), "chose no protected column"),
        (np.zeros(200, dtype=int), "not by its values"),
    ],
)
def test_a_wrong_protected_column_is_explained(protected, message):
    with pytest.raises(ValueError, match=message):
        copies(people(200), protected)
