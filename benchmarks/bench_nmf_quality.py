"""What SampledNMF's solvers, likelihoods and score achieve. Nothing here is timed."""

import dask.array as da
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from benchmarks.harness import COUNT_SETS, Table, load_counts
from benchmarks.nmf_common import POSTER_SOLVERS, SEEDS, final_deviance, quietly, real_matrix
from skrank import SampledNMF
from skrank.datasets import make_counts, make_tree_counts

FASTTOPICS_DEVIANCE = 1.084788e7
NB = "negative_binomial"


def mixtures(n_cells, n_genes, k, dispersion, seed):
    """Counts whose rows mix all k components, about 500 to a row."""
    rng = np.random.default_rng(seed)
    means = 500 * rng.dirichlet([0.5] * k, n_cells) @ rng.dirichlet([0.3] * n_genes, k)
    means = rng.gamma(1 / dispersion, means * dispersion) if dispersion else means
    return sparse.csr_array(rng.poisson(means))


def tree(n_cells, n_genes, k, dispersion, seed):
    options = {"n_branches": k - 1, "divergence": 2, "dispersion": dispersion}
    return make_tree_counts(n_cells, n_genes, random_state=seed, **options).data


def against_default(X, k, **options):
    default = SampledNMF(k, random_state=0).fit(X).history_["loss"][-1]
    row, stalls = {}, 0
    for solver in POSTER_SOLVERS:
        nmf = quietly(SampledNMF(k, solver=solver, random_state=0, **options).fit, X)
        row[solver] = 100 * (nmf.history_["loss"][-1] / default - 1)
        stalls += int((np.diff(nmf.history_["loss"]) >= 0).sum())
    return row, stalls


def published_fit():
    X = real_matrix("pbmc_facs")
    for seed in SEEDS:
        found = final_deviance(SampledNMF(6, random_state=seed).fit(X), X)
        change = 100 * (found / FASTTOPICS_DEVIANCE - 1)
        yield {"seed": seed, "deviance": f"{found:,.0f}", "% from fastTopics": change}


def true_k_found():
    for simulate in (mixtures, tree):
        for dispersion, distribution in [(0, "poisson"), (0.3, "poisson"), (0.3, NB)]:
            errors = []
            for seed in range(10):
                k = 3 + seed % 4
                nmf = SampledNMF(distribution=distribution, random_state=0)
                search = GridSearchCV(nmf, {"n_components": range(k - 2, k + 3)}, cv=3, refit=False)
                quietly(search.fit, simulate(400, 300, k, dispersion, seed))
                errors.append(search.best_params_["n_components"] - k)
            case = {"data": simulate.__name__, "dispersion": dispersion, "model": distribution}
            signs = np.bincount(np.sign(errors) + 1, minlength=3)
            yield case | dict(zip(["too few", "right", "too many"], signs, strict=True))


def dispersions():
    truth = np.random.default_rng(0).lognormal(-1.2, 0.7, 300)
    for depth in (300, 3_000, 300_000):
        X = make_tree_counts(
            1500, 300, counts_per_cell=depth, dispersion=truth, random_state=0
        ).data
        fits = [SampledNMF(4, distribution=name, random_state=0) for name in ("poisson", NB)]
        poisson, wider = (nmf.fit(X[:1000]).score(X[1000:]) for nmf in fits)
        low, middle, high = np.quantile(fits[1].dispersions_ / truth, [0.1, 0.5, 0.9])
        yield {
            "mean count": depth / 300,
            "estimate / truth, 10%": low,
            "median": middle,
            "90%": high,
            "Poisson score": poisson,
            "negative-binomial score": wider,
        }


def batches():
    adata = load_counts("ifnb_2800")
    for batch in (None, adata.obs["condition"]):
        shares = normalize(SampledNMF(random_state=0).fit_transform(adata.X, batch=batch), "l1")
        yield {"batch given": batch is not None} | {
            key: cross_val_score(KNeighborsClassifier(15), shares, adata.obs[key]).mean()
            for key in ("condition", "cell_type")
        }


def out_of_core():
    real = real_matrix("pbmc_facs")
    real = real[np.random.default_rng(0).permutation(real.shape[0])]
    large = sparse.csr_array(make_counts(40_000, 5_000, n_classes=10, random_state=0).data)
    for name, X in {"pbmc_facs": real, "make_counts, 40,000 × 5,000": large}.items():
        whole = final_deviance(SampledNMF(random_state=0).fit(X), X)
        stream = SampledNMF(random_state=0)
        for n_passes in (1, 2, 3):
            for start in range(0, X.shape[0], 500):
                stream.partial_fit(X[start : start + 500])
            if n_passes != 2:
                yield name, "partial_fit", n_passes, 100 * (final_deviance(stream, X) / whole - 1)
    lazy = SampledNMF(random_state=0).fit(da.from_array(X, chunks=(5000, -1), asarray=False))
    yield name, "fit of a Dask array", lazy.n_iter_ + 2, 100 * (final_deviance(lazy, X) / whole - 1)


def run():
    yield Table(
        "SampledNMF against fastTopics",
        "Default fits of pbmc_facs at k = 6, beside the Poisson deviance of the fit that "
        f"fastTopics publishes, {FASTTOPICS_DEVIANCE:,.0f}.",
        pd.DataFrame(published_fit()),
    )
    real = {name: against_default(real_matrix(name), 10, max_iter=5, tol=0) for name in COUNT_SETS}
    yield Table(
        "The six alternating solvers on real counts",
        "Percent above the default solver's final deviance after five iterations, untuned, at "
        "k = 10. The last column counts iterations, over all six, in which the loss did not fall.",
        pd.DataFrame(
            {"data": name, **row, "stalls": stalls} for name, (row, stalls) in real.items()
        ),
    )
    yield Table(
        "The six alternating solvers on synthetic counts",
        "Percent above the default solver's final deviance after at most 300 iterations, on "
        "Poisson mixtures of five components with 500 counts per row.",
        pd.DataFrame(
            {"size": f"{n} × {m}", **against_default(mixtures(n, m, 5, 0, 0), 5, max_iter=300)[0]}
            for n, m in [(100, 100), (500, 500), (500, 1000), (1000, 1000)]
        ),
    )
    yield Table(
        "Choosing the number of components",
        "Three-fold `GridSearchCV` over the true k ± 2, in ten simulations of 400 × 300 counts "
        "with k from 3 to 6. Rows are Dirichlet mixtures of all components, or come from "
        "`make_tree_counts(divergence=2)`, whose components differ in only a fifth of the genes.",
        pd.DataFrame(true_k_found()),
    )
    yield Table(
        "Recovering dispersions",
        "`make_tree_counts` with 300 genes whose dispersions are log-normal about 0.3; 1,000 cells "
        "to fit and 500 to score.",
        pd.DataFrame(dispersions()),
    )
    yield Table(
        "Keeping a batch out of the components",
        "ifnb_2800 at k = 10: five-fold accuracy of 15 nearest neighbours on the cells' shares. "
        "Lower is better for the condition (chance is about 0.5), and higher for the cell type.",
        pd.DataFrame(batches()),
    )
    yield Table(
        "Streams and lazy matrices",
        "Deviance above that of the fit in memory, at k = 10. `partial_fit` gets 500 rows at a "
        "time. The Dask array holds three times the non-zeros of the sample that starts its fit.",
        pd.DataFrame(out_of_core(), columns=["data", "method", "passes", "% above"]),
    )
