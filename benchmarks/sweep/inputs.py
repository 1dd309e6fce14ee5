"""The variables that cases use, in each interface. Nothing was tuned on these inputs."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import ranx
from scipy import sparse
from xgboost import XGBClassifier

from benchmarks import tables
from benchmarks.bench_interaction_speed import simulate, write_bed
from benchmarks.harness import DATA
from skrank import LogNormalizer
from skrank.datasets import make_counts

N_GENES, N_LISTS, N_RANKERS = 2300, 30, 12
TREES = {"n_estimators": 30, "max_depth": 4, "enable_categorical": True}


def counts(n_cells, folder):
    """X holds counts and `logs` their logarithms; `cells` and `log_cells` are their AnnData."""
    made = make_counts(n_cells, N_GENES, n_classes=7, genes_per_cell=190, random_state=2027)
    X, y = sparse.csr_matrix(made.data, dtype=np.float32), made.target
    rng, genes = np.random.default_rng(1), [f"g{j}" for j in range(N_GENES)]
    labels = {"y": y, "batch": rng.integers(3, size=n_cells), "amount": rng.normal(y)}
    obs = pd.DataFrame({"kind": y, "batch": labels["batch"]}).astype(str).astype("category")
    obs = obs.rename(index=str)

    def backed(X):
        path = Path(folder) / f"{n_cells}_{X.sum():.0f}.h5ad"
        anndata.AnnData(X, obs).write_h5ad(path)
        return anndata.read_h5ad(path, backed="r").X

    forms = {
        "CSR": lambda X: X,
        "CSC": sparse.csc_matrix,
        "dense": lambda X: X.toarray(),
        "pandas": lambda X: pd.DataFrame(X.toarray(order="F"), columns=genes),
        "polars": lambda X: pl.DataFrame(X.toarray(order="F"), genes, orient="row"),
        "backed": backed,
        "Dask": lambda X: da.from_array(X, chunks=(5000, -1), asarray=False, name=False),
    }
    logs, found = LogNormalizer().transform(X), {}
    for name, form in forms.items():
        found[name] = each = labels | {"X": form(X), "logs": form(logs)}
        if name not in ("pandas", "polars"):
            each["cells"] = anndata.AnnData(each["X"], obs.copy())
            each["log_cells"] = anndata.AnnData(each["logs"], obs.copy())
    return found


def voters(n_rows, folder):
    """`sex`, `race` and `age` name columns; `groups` holds the first two; `trees` is fitted."""
    frame, y = (each[:n_rows] for each in tables.voters())
    rng, categories = np.random.default_rng(1), frame.select_dtypes("category")
    names = {"sex": "female", "race": "racef", "age": "age"}
    places = {key: frame.columns.get_loc(name) for key, name in names.items()}
    shared = {
        "y": y.to_numpy(),
        "guess": (frame["pid7na"] > 4).to_numpy(int),
        "party": frame["pid7na"].fillna(4).to_numpy(int) // 3,
        "amount": rng.normal(frame["ideo"].fillna(3) + y),
        "weights": rng.uniform(0.5, 2, n_rows),
        "folder": Path(folder),
        "data": DATA,
    }
    text = frame.astype(dict.fromkeys(categories, object))
    numbers = frame.assign(**{name: column.cat.codes for name, column in categories.items()})
    array = np.ascontiguousarray(numbers.fillna(numbers.median()))
    forms = {
        "pandas": frame,
        "text": text,
        "polars": pl.from_pandas(frame),
        "array": array,
        "CSR": sparse.csr_matrix(array),
        "Dask": da.from_array(array, chunks=(15_000, -1), name=False),
    }
    found = {}
    for name, X in forms.items():
        is_frame = hasattr(X, "columns")
        found[name] = each = shared | (names if is_frame else places) | {"X": X}
        each["groups"] = X[["female", "racef"]] if is_frame else array[:, [*places.values()][:2]]
        if name not in ("text", "Dask"):
            each["trees"] = XGBClassifier(**TREES).fit(X, y)
    return found


def genotypes(n_rows, folder):
    """There are half as many SNPs as people."""
    X, y = simulate(n_rows, n_rows // 2)
    bed, rng = write_bed(Path(folder) / f"{n_rows}.bed", X, y), np.random.default_rng(1)
    plink = [shutil.which("plink1.9") or "plink", "--fast-epistasis", "boost", "--allow-no-sex"]
    plink += ["--bfile", bed.with_suffix(""), "--out", bed.with_suffix(""), "--threads", "1"]
    shared = {
        "y": y,
        "amount": rng.normal(size=n_rows),
        "covariates": rng.normal(size=(n_rows, 5)),
        "chromosomes": np.arange(X.shape[1]) * 20 // X.shape[1],
        "plink": plink,
        "folder": Path(folder),
    }
    forms = {
        "int8": np.ascontiguousarray(X),
        "float32": X.astype(np.float32),
        "CSR": sparse.csr_array(X),
        "pandas": pd.DataFrame(X).add_prefix("rs"),
        "polars": pl.DataFrame(X, orient="row"),
        ".bed": bed,
    }
    return {name: shared | {"X": each} for name, each in forms.items()}


def lists(n_items, folder):
    """`lists` are whole, and `a` and `b` are two of them; `tops` are cut to different lengths."""
    rng = np.random.default_rng(2027)
    truth = rng.normal(size=n_items)
    orders = [np.argsort(truth + rng.normal(size=n_items)) for _ in range(N_LISTS)]
    lengths = rng.integers(n_items // 4, n_items, N_LISTS)
    names = np.array([f"item{i}" for i in range(n_items)], dtype=object)
    forms = {
        "strings": lambda order: names[order].tolist(),
        "integers": lambda order: order,
        "Series": lambda order: pd.Series(names[order]),
        "mappings": lambda order: dict(zip(names[order], range(len(order)), strict=True)),
        "ranx": lambda order: ranx.Run(
            {"q": dict(zip(names[order], -np.arange(len(order), dtype=float), strict=True))}
        ),
        "ranks": np.argsort,
    }
    found = {}
    for name, form in forms.items():
        whole = [form(order) for order in orders]
        tops = [form(order[:length]) for order, length in zip(orders, lengths, strict=True)]
        found[name] = {"lists": whole, "a": whole[0], "b": whole[1], "tops": tops}
    return found


def rankers(n_rows, folder):
    """Column 0 of X is the query, of 50 rows each, and `ranks` is the rest. A fifth are missing."""
    rng = np.random.default_rng(2027)
    truth, query = rng.normal(size=n_rows), np.arange(n_rows) // 50
    ranks = rng.normal(-truth[:, None], size=(n_rows, N_RANKERS))
    ranks[rng.random(ranks.shape) < 0.2] = np.nan
    forms = {
        "array": np.asarray,
        "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
        "polars": lambda X: pl.DataFrame(X, orient="row"),
    }
    y, X = np.digitize(truth, [0.5, 1.5]), np.column_stack([query, ranks])
    guesses = rng.normal(truth)
    shared = {"y": y, "guesser": SimpleNamespace(predict=lambda X: guesses)}
    return {name: shared | {"X": form(X), "ranks": form(ranks)} for name, form in forms.items()}
