"""BuDRO with the settings of Vargo's thesis, beside its published rows. About 3 minutes."""

from benchmarks import budro_thesis as thesis
from benchmarks import tables
from benchmarks.bench_budro_quality import SPLITS, balanced_xgboost, dropping
from benchmarks.harness import Table
from skrank import FairProjector


def run():
    yield adult_thesis()
    yield german_thesis()


def trees(*values):
    names = ["max_depth", "reg_lambda", "min_child_weight", "learning_rate", "n_estimators"]
    return dict(zip(names, values, strict=True))


def adult_thesis():
    X, y = tables.adult()
    protected, results = thesis.ADULT_PROTECTED, []
    for X_train, X_test, y_train, y_test in tables.splits(tables.encoded(X), y, 3):
        train, baseline = (X_train, y_train), trees(3, 0.01, 0.5, 0.05, 816)
        projector = FairProjector(protected, learn_directions=["sex"])
        models = {
            "BuDRO": thesis.adult_budro(len(X_train)).fit(*train),
            "XGBoost": balanced_xgboost(*train, **baseline),
            "Columns dropped": balanced_xgboost(*train, dropping(protected), **baseline),
            "Projection": balanced_xgboost(*train, projector, **trees(8, 0.5, 0.5, 0.05, 668)),
            "Reweighing": balanced_xgboost(*train, groups=X_train[protected], **baseline),
        }
        results.append({k: thesis.adult_measures(m, X_test, y_test) for k, m in models.items()})
    return Table(
        "BuDRO on Adult, with the settings of Vargo's thesis",
        "Means over three splits with a fifth held out, where the thesis has ten. 45,222 rows, 41 "
        "encoded columns, balanced classes, and the thesis's tree parameters for BuDRO, XGBoost "
        "and the projection. Dropping and reweighing get XGBoost's. "
        "BuDRO has ε = 0.4 and may split on sex and race. It uses the "
        "exact solver in shards of at most 1,024 rows, all solved every round, with no averaging "
        "of plans and no calibration; the thesis used its stochastic dual on the whole data.",
        thesis.means(results, thesis.ADULT_COLUMNS, thesis.ADULT_PUBLISHED),
    )


def german_thesis():
    X, y = tables.german()
    is_young, results = X["age"] < 25, []
    for X_train, X_test, y_train, y_test in tables.splits(tables.encoded(X), y):
        train, baseline = (X_train, y_train), trees(10, 1000, 2, 0.5, 105)
        models = {
            "BuDRO": thesis.german_budro(len(X_train)).fit(*train),
            "XGBoost": balanced_xgboost(*train, **baseline),
            "Column dropped": balanced_xgboost(*train, dropping("age"), **baseline),
            "Projection": balanced_xgboost(
                *train, FairProjector("age"), **trees(7, 2000, 2, 0.5, 111)
            ),
            "Reweighing": balanced_xgboost(*train, groups=is_young[X_train.index], **baseline),
        }
        test = X_test, y_test, is_young[X_test.index]
        results.append({name: thesis.german_measures(m, *test) for name, m in models.items()})
    return Table(
        "BuDRO on German credit, with the settings of Vargo's thesis",
        f"{SPLITS} Age is protected, and grouped at 25 for the gaps and for reweighing. BuDRO has "
        "ε = 1 and uses the exact solver on the whole data.",
        thesis.means(results, thesis.GERMAN_COLUMNS, thesis.GERMAN_PUBLISHED),
    )
