"""What the cases are timed beside: the fastest tool for the same work, or else a yardstick."""

from benchmarks.sweep.timing import Peer


def peer(name, *statements, on=""):
    return Peer(name, statements, tuple(on.split()))


def yardstick(name, *statements, on=""):
    return peer(name, *statements, on=on)._replace(is_yardstick=True)


def illico(arguments):
    calls = [f"illico.asymptotic_wilcoxon({arguments}, use_rust={each})" for each in (True, False)]
    return peer("illico", *calls, on="CSR CSC")


def for_scale(peer):
    return peer._replace(is_yardstick=True)


ILLICO_COUNTS = illico("cells, False, 'kind'")
ILLICO_LOGS = illico("log_cells, True, 'kind'")
ILLICO_REFERENCE = illico("log_cells, True, 'kind', reference='0'")
ANOVA = yardstick("f_classif", "f_classif(logs, y)", on="CSR")
SCANPY_LOGS = peer(
    "scanpy",
    "scanpy.pp.log1p(scanpy.pp.normalize_total(cells, target_sum=1e4, inplace=False)['X'],"
    " copy=False)",
)
SCANPY_TABLE = peer("scanpy", "scanpy.get.rank_genes_groups_df(cells, None)")
SEARCH = peer(
    "GridSearchCV",
    "GridSearchCV(make_pipeline(SelectKBest(), NearestCentroid()), {'selectkbest__k': [10, 40]},"
    " cv=2, refit=False).fit(logs, y)",
    on="CSR",
)
TWO_FITS = yardstick("two whole fits", "for _ in range(2): RankCorrSelector().fit(X, y)")

KL = "kl = NMF(7, solver='mu', beta_loss='kullback-leibler', random_state=0)"
KL_NMF = peer("KL NMF", f"{KL}; kl.fit_transform(X)", on="CSR")
KL_TRANSFORM = peer("KL NMF", "kl.transform(X)", on="CSR")
ONE_NMF = yardstick("a default fit", "SampledNMF(7, random_state=0).fit(X)", on="CSR")

PLINK = peer("PLINK", "subprocess.run(plink, check=True, capture_output=True)", on=".bed")
FAST = peer("FAST", "measure_interactions(X, y, 10)", on="array")  # It fits no main effects.

XGB = "XGBClassifier(enable_categorical=True)"
XGB_FIT = yardstick("an XGBoost fit", f"xgb = {XGB}.fit(X, y)", on="pandas array")
XGB_25 = yardstick("25 rounds of XGBoost", "XGBClassifier(n_estimators=25).fit(X, y)", on="array")
XGB_CLASSES = XGB_25._replace(statements=("XGBClassifier(n_estimators=25).fit(X, party)",))
XGB_AMOUNTS = yardstick("an XGBoost fit", "XGBRegressor().fit(X, amount)", on="array")
XGB_PREDICT = peer("XGBoost", "xgb.predict_proba(X)", on="pandas array")
XGB_ONE_ROW = peer("XGBoost", "xgb.predict_proba(X[:1])", on="pandas array")
XGB_SHAP = peer(
    "XGBoost", "xgb.get_booster().predict(DMatrix(X[:300]), pred_contribs=True)", on="array"
)
PREDICT = yardstick("one `predict`", "trees.predict(X)")
REMOVER = peer(
    "CorrelationRemover",
    "CorrelationRemover(sensitive_feature_ids=[sex]).fit_transform(X)",
    on="array",
)
ENCODER = yardstick(
    "ColumnTransformer",
    "make_column_transformer((OneHotEncoder(), make_column_selector(dtype_include='category')),"
    " remainder=StandardScaler(), sparse_threshold=0).fit_transform(X)",
    on="pandas",
)
METRIC_FRAME = peer(
    "MetricFrame",
    "fairlearn.MetricFrame(metrics={'tpr': fairlearn.true_positive_rate, 'fpr':"
    " fairlearn.false_positive_rate}, y_true=y, y_pred=guess, sensitive_features=groups)",
    on="array",
)
BY_GROUP = "groupby([groups[sex], groups[race], y], observed=True)"
GROUPBY = yardstick("a pandas `groupby`", f"pd.Series(guess).{BY_GROUP}.mean()", on="pandas")
OVERSAMPLER = yardstick("RandomOverSampler", "RandomOverSampler().fit_resample(X, y)", on="array")

RANX = peer("ranx", "ranx.fuse(lists, norm=None, method='rrf')", on="ranx")
RANX_TOPS = peer("ranx", "ranx.fuse(tops, norm=None, method='rrf')", on="ranx")
MEAN_RANK = yardstick(
    "mean ranks by pandas",
    "pd.concat([pd.Series(np.arange(len(x)), x) for x in lists]).groupby(level=0).mean()",
    on="strings",
)
SETS = peer(
    "Python's sets",
    "first = set(a); len(first.intersection(b)) / len(first.union(b))",
    on="strings",
)
SPEARMAN = yardstick("`spearmanr` on aligned ranks", "stats.spearmanr(a, b)", on="ranks")
ALL_SPEARMAN = yardstick(
    "`spearmanr` on aligned ranks", "stats.spearmanr(lists, axis=1)", on="ranks"
)
PANDAS_RANKS = peer("pandas", "np.log(ranks.rank(na_option='bottom')).mean(axis=1)", on="pandas")
PANDAS_QUERIES = peer(
    "pandas", "np.log(X.groupby('x0').rank(na_option='bottom')).mean(axis=1)", on="pandas"
)
NDCG = peer(
    "`ndcg_score`",
    "ndcg_score(2.0 ** y.reshape(-1, 50) - 1, guesser.predict(X).reshape(-1, 50), k=10)",
    on="array",
)

PLOT = yardstick("one line's plot", "plt.subplots()[1].plot([0, 1])")
POISSON = yardstick(
    "as many Poisson draws", "np.random.default_rng(0).poisson(0.1, (len(y), 2300))"
)


def read_csv(name):
    return yardstick("`read_csv`", f"pd.read_csv(data / {name!r})")
