import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.preprocessing import normalize

from skrank import SampledNMF
from skrank.datasets import make_program_counts

NB = {"distribution": "negative_binomial"}


@pytest.fixture(scope="module")
def frame(counts):
    return pd.DataFrame(counts.toarray()).add_prefix("g")


@pytest.fixture(scope="module")
def nmf(frame):
    return SampledNMF(4, random_state=0).fit(frame)


@pytest.mark.parametrize("options", [{}, {"dispersion": 0.3, **NB}])
def test_missing_features_are_left_out_of_the_likelihood(frame, deviance, options):
    nmf = SampledNMF(4, random_state=0, **options).fit(frame)
    shared = np.random.default_rng(0).permutation(120)[:60]
    query = frame.iloc[:5, shared]
    for row, found in zip(query.to_numpy(), nmf.project(query.assign(other=99)), strict=True):

        def loss(w, row=row):
            return deviance(row, w @ nmf.components_[:, shared] + 1e-300, options.get("dispersion"))

        best = optimize.minimize(loss, found + 1, bounds=[(0, None)] * 4, tol=1e-13)
        assert loss(found) < best.fun * (1 + 1e-5)


def test_all_features_in_any_order_and_container_give_transform(frame, counts):
    batch = np.array(["a", "b"])[np.arange(200) % 2]
    nmf = SampledNMF(4, feature_weights="std", random_state=0, **NB).fit(counts, batch=batch)
    order = np.random.default_rng(0).permutation(120)
    shuffled = counts[:, order]
    for X in (shuffled.tocsc(), da.from_array(shuffled, chunks=(70, -1), asarray=False)):
        assert_array_equal(nmf.project(X, features=order), nmf.transform(counts))
        assert_array_equal(nmf.project(X, batch, features=order), nmf.transform(counts, batch))


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_new_batch_is_allowed_for_even_if_it_has_one_kind_of_row(is_sorted):
    made = make_program_counts(600, 400, n_rare=0, genes_per_program=30, random_state=0)
    loadings = made.loadings[made.target == 0] if is_sorted else made.loadings
    rng, nmf = np.random.default_rng(0), SampledNMF.from_components(made.components)
    X = rng.poisson(loadings @ made.components * rng.lognormal(0, 0.7, 400))
    errors = [
        abs(normalize(nmf.project(X, batch, features=range(400)), "l1") - normalize(loadings, "l1"))
        for batch in (None, ["new"] * len(X))
    ]
    assert errors[1].mean() < 0.8 * errors[0].mean()


def test_features_that_cannot_be_matched_are_named(nmf, frame):
    for X, options, message in [
        (frame.rename(columns=str.upper), {}, r"has 0 of the model's 120.*'g0'.*'G0'"),
        (frame.iloc[:, :49], {}, "4 components need 60"),
        (frame, {"min_shared": 121}, "need 121"),
        (frame.rename(columns={"g1": "g0"}), {}, r"duplicate feature names, such as \['g0'\]"),
        (frame.to_numpy(), {}, "no column names"),
        (frame.to_numpy(), {"features": ["g0"]}, "1 names, but X has 120"),
    ]:
        with pytest.raises(ValueError, match=message):
            nmf.project(X, **options)


def test_duplicates_among_features_that_the_model_lacks_do_no_harm(nmf, frame):
    wider = pd.concat([frame.iloc[:, :2].set_axis(["other"] * 2, axis=1), frame], axis=1)
    np.testing.assert_allclose(nmf.project(wider), nmf.project(frame), rtol=1e-6)


def test_a_table_of_features_by_components_is_refused():
    with pytest.raises(ValueError, match="Transpose"):
        SampledNMF.from_components(np.ones((700, 5)))


def test_a_component_without_shared_features_is_pointed_out():
    nmf = SampledNMF.from_components([[1, 1, 0], [0, 0, 1]])
    with pytest.warns(UserWarning, match=r"components \[1\]"):
        assert_allclose(nmf.project([[3, 3]], features=[0, 1]), [[6, 0]], atol=1e-4)


def test_given_components_keep_their_order_and_can_learn_more(nmf, frame):
    table = pd.DataFrame(7 * nmf.components_[::-1], columns=frame.columns)
    given = SampledNMF.from_components(table)
    assert_allclose(given.components_, nmf.components_[::-1], atol=1e-9)
    assert_allclose(given.transform(frame), nmf.transform(frame)[:, ::-1], atol=0.01)
    assert given.top_features(1).iloc[0, 0] == nmf.top_features(1).iloc[0, 3]
    assert given.partial_fit(frame).score(frame) == pytest.approx(nmf.score(frame), rel=1e-3)


@pytest.mark.parametrize(
    ("components", "options", "message"),
    [
        ([[1, -1]], {}, "Negative"),
        ([[1, 1], [0, 0]], {}, r"\[1\] are all zeros"),
        ([[1, 1]], NB, "cannot be estimated"),
        ([[1, 1]], {"n_components": 2}, "Leave n_components out"),
        ([[1, 1]], {"batch_effects": {"a": [1, 0], "b": [1, 1]}}, "must be positive"),
    ],
)
def test_bad_components_are_named(components, options, message):
    with pytest.raises(ValueError, match=message):
        SampledNMF.from_components(components, **options)


@pytest.mark.parametrize("method", ["transform", "project", "score", "partial_fit"])
def test_edited_components_are_not_silently_ignored(method):
    X = pd.DataFrame([[3, 1, 0], [0, 1, 3]], columns=list("abc"))
    edited, replaced = (SampledNMF(2, random_state=0).fit(X) for _ in range(2))
    edited.components_[0, 0] *= 2
    replaced.components_ = replaced.components_[:1]
    for nmf in (edited, replaced):
        with pytest.raises(ValueError, match="from_components"):
            getattr(nmf, method)(X)


@pytest.mark.parametrize("depth", [1e3, 1e9])
@pytest.mark.parametrize("dispersion", [None, 0.1])
def test_score_keeps_its_precision_on_deep_rows(depth, dispersion):
    rng = np.random.default_rng(0)
    profile = rng.dirichlet([5] * 50)
    X = rng.poisson(
        depth * profile * (rng.gamma(10, 0.1, (3, 50)) if dispersion else np.ones((3, 1)))
    )
    options = {"dispersion": dispersion, **NB} if dispersion else {}
    expected = 0
    for row in X:
        for held in np.arange(50) % 5 == np.arange(5)[:, None]:
            x, h, excess = row[~held], profile[~held], dispersion or 0
            slope = lambda w, x=x, h=h, d=excess: ((x - w * h) / (1 + d * w * h)).sum()  # noqa: E731
            means = optimize.brentq(slope, 1, 1e11) * profile[held]
            law = stats.nbinom(10, 1 / (1 + 0.1 * means)) if dispersion else stats.poisson(means)
            expected += law.logpmf(row[held]).sum() / 3
    assert SampledNMF.from_components([profile], **options).score(X) == pytest.approx(
        expected, 2e-4
    )


def test_specific_genes_of_real_programs_are_markers(real_counts):
    adata = real_counts("ifnb_2800")[::2]
    tops = SampledNMF(random_state=0).fit(adata.X).top_features(8, by="specificity")
    genes = [set(adata.var_names[tops[name]]) for name in tops]
    assert any({"NKG7", "GNLY", "GZMB", "CCL5"} <= own for own in genes)
    assert sum("MALAT1" in own or "TMSB4X" in own for own in genes) <= 1
