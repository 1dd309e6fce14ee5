"""Every public call, and every option that changes its code path: a line each.

A case is a statement, its peer, and the interfaces that it goes through if not all. Its variables
come from `inputs.py`, and from the lines before it.
"""

# ruff: noqa: E501
# fmt: off
from benchmarks.sweep import inputs
from benchmarks.sweep import peers as p
from benchmarks.sweep.timing import Family

CSR, PANDAS, ARRAY, INT8 = ("CSR",), ("pandas",), ("array",), ("int8",)
MATRICES = ("CSR", "CSC", "dense")
IN_MEMORY = (*MATRICES, "pandas", "polars")
ANNDATA = (*MATRICES, "backed", "Dask")
TABLES = ("pandas", "text", "polars", "array", "CSR")
MODELLED = ("pandas", "polars", "array", "CSR")  # What XGBoost takes.
COUNTS = f"Simulated float32 counts of {inputs.N_GENES:,} genes in 7 classes, with 190 non-zeros a cell. Sizes are cells."
VOTERS = "Voters of 2016 (CCES, from the R package stevedata): 19 columns, two of them categories, with missing values. The array, CSR and Dask hold codes and medians. Sizes are rows."

SELECTORS = Family("Selectors", COUNTS, inputs.counts, (450, 14_000), (*IN_MEMORY, "backed", "Dask"), [
    ("LogNormalizer().fit_transform(X)", p.SCANPY_LOGS, MATRICES),
    ("LogNormalizer().fit_transform(X)", p.SCANPY_LOGS._replace(interfaces=("dense",)), ("pandas", "polars")),
    ("model = RankCorrSelector().fit(X, y)", p.ILLICO_COUNTS),
    ("model.transform(X)", p.ANOVA, IN_MEMORY),
    ("MarkerDotDisplay.from_estimator(model)", p.PLOT, CSR),
    ("RankCorrSelector().fit(logs, y)", p.ILLICO_LOGS),
    ("RankCorrSelector().fit(X, y).marker_table()", p.ILLICO_COUNTS, CSR),
    ("RankCorrSelector(50, direction='up', exclude=[0]).fit(X, y)", p.ILLICO_COUNTS, CSR),
    ("RankCorrSelector().fit(X, y, batch)", p.ILLICO_COUNTS, MATRICES),
    ("RankCorrSelector().fit(logs, y, batch)", p.ILLICO_LOGS, MATRICES),
    ("RankCorrSelector().fit(X, amount)", p.for_scale(p.ILLICO_COUNTS), MATRICES),
    ("make_pipeline(LogNormalizer(), RankCorrSelector()).fit(X, y)", p.ILLICO_LOGS, MATRICES),
    ("SPASelector().fit(logs, y)", p.ILLICO_LOGS),
    ("SPASelector(wilcoxon=False).fit(logs, y)", p.ANOVA, MATRICES),
    ("SPASelector(normalize=True).fit(X, y)", p.ILLICO_LOGS, MATRICES),
    ("SPASelector(50).fit(X, y, batch)", p.ILLICO_COUNTS, MATRICES),
    ("PanelSelector().fit(logs, y).panel_table()", p.for_scale(p.ILLICO_LOGS)),
    ("PanelSelector(direction='up', include=[0]).fit(X, y, batch)", p.for_scale(p.ILLICO_COUNTS), MATRICES),
    ("PanelSelector().fit(X, amount)", p.for_scale(p.ILLICO_COUNTS), CSR),
    ("panel = PanelSelector(class_weight='balanced', min_markers=2).fit(logs, y)", p.for_scale(p.ILLICO_LOGS), CSR),
    ("panel.class_table(); panel.confusion_table(); panel.substitute_table()", p.for_scale(p.ILLICO_LOGS), CSR),
    ("PanelDisplay.from_estimator(panel)", p.PLOT, CSR),
    ("PanelSelector(20, max_expression=5, budget=10).fit(X, y)", p.for_scale(p.ILLICO_COUNTS), CSR),
    ("PanelSelector().fit(logs, np.c_[amount, batch + 0.5])", p.for_scale(p.ILLICO_LOGS), CSR),
    ("RankCorrSelector().fit(X, y, sample_weight=batch + 1)", p.for_scale(p.ILLICO_COUNTS), CSR),
    ("ConsensusSelector(RankCorrSelector(), cv=2).fit(X, y)", p.TWO_FITS, IN_MEMORY),
    ("ConsensusSelector(RankCorrSelector()).fit(X, y, groups=batch)", p.TWO_FITS, CSR),
    ("curve = selection_stability(RankCorrSelector(), X, y, cv=2)", p.TWO_FITS, IN_MEMORY),
    ("StabilityDisplay(curve).plot()", p.PLOT, CSR),
    ("curve = marker_curve(RankCorrSelector(), logs, y, sizes=[10, 40], cv=2, evaluators=['nearest_centroid'])", p.SEARCH, IN_MEMORY),
    ("MarkerCurveDisplay(curve).plot()", p.PLOT, CSR),
])

ANNDATA_TOOLS = Family("Markers in AnnData", COUNTS, inputs.counts, (450, 14_000), ANNDATA, [
    ("tl.rank_genes_groups(cells, 'kind')", p.ILLICO_LOGS),
    ("tl.marker_table(cells)", p.SCANPY_TABLE, CSR),
    ("tl.rank_genes_groups(log_cells, 'kind')", p.ILLICO_LOGS),
    ("tl.rank_genes_groups(log_cells, 'kind', reference='0')", p.ILLICO_REFERENCE),
    ("tl.rank_genes_groups(cells, 'kind', normalize=False)", p.ILLICO_COUNTS, MATRICES),
    ("tl.rank_genes_groups(log_cells, 'kind', batch_key='batch')", p.ILLICO_LOGS, MATRICES),
    ("tl.rank_genes_groups(log_cells, 'kind', batch_key='batch', rank_by='weakest_batch')", p.ILLICO_LOGS, CSR),
    ("tl.rank_genes_groups(log_cells, 'kind', tie_correct=True)", p.ILLICO_LOGS, CSR),
    ("tl.rank_genes_groups(log_cells, 'kind', groups=['1'], n_genes=20)", p.ILLICO_LOGS, CSR),
    ("tl.rank_genes_groups(log_cells, 'kind', mean_in_log_space=False)", p.ILLICO_LOGS, MATRICES),
    ("tl.rank_genes_groups(log_cells, 'kind', mask_var=np.arange(2300) > 0)", p.ILLICO_LOGS, MATRICES),
    ("tl.select_panel(cells, 'kind')", p.for_scale(p.ILLICO_LOGS)),
    ("tl.select_panel(log_cells, 'kind', batch_key='batch')", p.for_scale(p.ILLICO_LOGS), CSR),
])

FACTORIZATION = Family("Factorization, and slow evaluators", COUNTS, inputs.counts, (200, 2_000), (*IN_MEMORY, "backed", "Dask"), [
    ("model = SampledNMF(7, random_state=0); W = model.fit_transform(X)", p.KL_NMF),
    ("model.transform(X)", p.KL_TRANSFORM, IN_MEMORY),
    ("model.score(X)", p.KL_TRANSFORM, MATRICES),
    ("model.inverse_transform(W); model.top_features()", p.ONE_NMF, CSR),
    ("ConvergenceDisplay.from_estimators([model])", p.PLOT, CSR),
    ("tl.nmf(cells, 7)", p.KL_NMF, ANNDATA),
    ("consensus = ConsensusNMF(7, random_state=0).fit(X)", p.ONE_NMF, ("CSR", "dense")),
    ("ConsensusDisplay.from_estimator(ConsensusNMF(n_restarts=2), X, n_components=[3, 7])", p.ONE_NMF, CSR),
    ("SampledNMF.from_components(consensus.components_).transform(X)", p.KL_TRANSFORM, CSR),
    ("tl.project_nmf(cells[:, ::2].copy(), cells)", p.for_scale(p.KL_TRANSFORM), MATRICES),
    ("SampledNMF(7, random_state=0).fit(X, batch=batch)", p.KL_NMF, CSR),
    ("SampledNMF(7, random_state=0).partial_fit(X)", p.ONE_NMF, MATRICES),
    *((f"SampledNMF(7, random_state=0, {option}).fit(X)", p.KL_NMF, CSR) for option in (
        "distribution='negative_binomial'",
        "init='random'",
        "alpha_W=1e-4, l1_ratio=0.5",
    )),
    *((f"SampledNMF(7, random_state=0, solver='{solver}', max_iter=10).fit(X)", p.ONE_NMF, CSR) for solver in (
        "gd", "sgd", "minibatch", "svrg", "adagrad", "nolips",
    )),
    ("marker_curve(RankCorrSelector(), logs, y, sizes=[20], cv=2, evaluators=['random_forest'])", p.for_scale(p.SEARCH), CSR),
    ("marker_curve(RankCorrSelector(), logs, y, sizes=[20], cv=2, evaluators=['louvain'])", p.for_scale(p.SEARCH), CSR),
    ("make_counts(len(y), 2300)", p.POISSON, CSR),
    ("make_program_counts(len(y), 2300)", p.POISSON, CSR),
    ("make_tree_counts(len(y), 2300)", p.POISSON, CSR),
])

GENOTYPES = Family("Pairs of SNPs", "Simulated genotypes, with half as many SNPs as people. Sizes are people.", inputs.genotypes, (300, 2_600), ("int8", "float32", "CSR", "pandas", "polars", ".bed"), [
    ("model = InteractionSelector().fit(X, y)", p.PLINK),
    ("model.transform(X); model.pair_table(0)", p.for_scale(p.PLINK), INT8),
    *((f"InteractionDisplay.from_estimator(model, kind='{kind}')", p.PLOT, INT8) for kind in ("circular", "linear", "manhattan", "heatmap")),
    ("InteractionDisplay(model).save(folder / 'pairs.html')", p.PLOT, INT8),
    ("InteractionSelector(statistic='chi2').fit(X, y)", p.PLINK, INT8),
    *((f"InteractionSelector(statistic='{name}').fit(X, y)", p.for_scale(p.PLINK), INT8) for name in ("ss", "dss", "gss")),
    ("InteractionSelector(column_groups=chromosomes).fit(X, y)", p.PLINK, INT8),
    ("InteractionSelector(anchors=[0, 1]).fit(X, y)", p.for_scale(p.PLINK), INT8),
    ("InteractionSelector().fit(X, y, covariates)", p.for_scale(p.PLINK), INT8),
    ("InteractionSelector().fit(X, amount)", p.for_scale(p.PLINK), INT8),
])

TRANSFORMERS = Family("Transformers of tables", VOTERS, inputs.voters, (600, 44_000), (*TABLES, "Dask"), [
    ("PanelSelector(5).fit_transform(X, y)", p.XGB_FIT, TABLES[:3]),
    ("RankCorrSelector(5).fit_transform(X, y)", p.XGB_FIT, TABLES[:3]),
    ("InteractionSelector(10).fit(X, y)", p.FAST, TABLES),
    ("InteractionSelector(10, main_effects='pair').fit(X, y)", p.FAST, PANDAS),
    ("InteractionSelector(10, n_bins=16).fit(X, y)", p.FAST, PANDAS),
    ("InteractionSelector(10).fit(X, party)", p.for_scale(p.FAST), PANDAS),
    ("model = InteractionFeatures(); model.fit_transform(X, y)", p.for_scale(p.FAST), TABLES),
    ("model.transform(X)", p.ENCODER, TABLES),
    ("InteractionFeatures(encode='cell').fit_transform(X, y)", p.for_scale(p.FAST), PANDAS),
    ("model = RUVDebiaser(sex).fit(X, y)", p.XGB_FIT, ("pandas", "text", "polars", "array", "Dask")),
    ("model.transform(X)", p.XGB_FIT, TABLES[:4]),
    ("model.transform(X[:1])", p.for_scale(p.XGB_ONE_ROW), ("pandas", "array")),
    ("DebiasingDisplay.from_estimator(model)", p.PLOT, PANDAS),
    ("RUVDebiaser([sex, race]).fit(X, y, sample_weight=weights)", p.XGB_FIT, PANDAS),
    ("RUVDebiaser(age).fit(X)", p.XGB_FIT, PANDAS),
    ("RUVDebiaser(sex, keep_levels=False).fit_transform(X, y)", p.REMOVER, TABLES[:4]),
    ("RUVDebiaser(n_factors=2).fit_transform(X, subgroups=party)", p.for_scale(p.REMOVER), ARRAY),
    ("model = FairProjector([sex, race]).fit(X)", p.ENCODER, TABLES),
    ("model.transform(X)", p.ENCODER, TABLES),
    ("FairProjector(age).fit(X, sample_weight=weights)", p.ENCODER, TABLES),
    ("FairProjector(sex, learn_directions=False, protect_copies=False).fit(X)", p.ENCODER, TABLES),
    ("ReweighingSampler([sex, race]).fit_resample(X, y)", p.OVERSAMPLER, TABLES),
    ("ReweighingSampler(age).fit_resample(X, amount)", p.OVERSAMPLER, TABLES),
])

MEASURES = Family("Measures of fairness", f"{VOTERS} `trees` is XGBoost with 30 trees of depth 4.", inputs.voters, (600, 44_000), TABLES, [
    ("group_gaps(y, guess, sensitive_features=groups)", p.METRIC_FRAME, TABLES[:4]),
    ("group_gaps(y, guess, sensitive_features=groups, sample_weight=weights)", p.GROUPBY, TABLES[:4]),
    ("group_gaps(party, party[::-1], sensitive_features=amount)", p.GROUPBY, ARRAY),
    ("group_gaps(amount, weights, sensitive_features=groups)", p.GROUPBY, TABLES[:4]),
    ("reweighing_weights(y, sensitive_features=groups)", p.GROUPBY, TABLES[:4]),
    ("reweighing_weights(amount, sensitive_features=groups)", p.GROUPBY, TABLES[:4]),
    ("make_gap_scorer([sex, race])(trees, X, y)", p.PREDICT, MODELLED),
    ("consistency_score(trees, X, sex)", p.PREDICT, MODELLED),
    ("make_consistency_scorer({age: [30, 60]})(trees, X, y)", p.PREDICT, MODELLED),
    ("most_accurate_within(at_most={'gap': 0.1})({'mean_test_accuracy': weights[:50], 'mean_test_gap': 1 - weights[:50]})", p.GROUPBY, ARRAY),
    ("TradeoffDisplay(weights[:50], amount[:50]).plot()", p.PLOT, ARRAY),
    ("fetch_adult()", p.read_csv("adult.data"), PANDAS),
    ("fetch_compas()", p.read_csv("compas-scores-two-years.csv"), PANDAS),
    ("fetch_german_credit()", p.read_csv("german.data"), PANDAS),
])

BOOSTING = Family("BuDRO and the audit", f"{VOTERS} `trees` is XGBoost with 30 trees of depth 4.", inputs.voters, (600, 9_000), TABLES, [
    ("model = BuDROClassifier(sex).fit(X, y)", p.XGB_FIT),
    ("model.predict_proba(X)", p.XGB_PREDICT),
    ("model.predict_proba(X[:1])", p.XGB_ONE_ROW),
    ("model.predict_contributions(X[:300])", p.XGB_SHAP, ("pandas", "array")),
    ("model.transport_plan_; model.feature_importances_", p.XGB_FIT, PANDAS),
    ("BuDROClassifier(sex, max_gap=0.05).fit(X, y)", p.XGB_FIT, PANDAS),
    ("BuDRORegressor(sex).fit(X, amount).predict(X)", p.XGB_AMOUNTS, PANDAS),
    ("BuDRORegressor(sex, n_estimators=25, max_gap=0.1).fit(X, amount)", p.XGB_25, PANDAS),
    ("BuDROClassifier(sex, n_estimators=25).fit(X, party)", p.XGB_CLASSES, PANDAS),
    ("BuDROClassifier(sex, n_estimators=25, min_impact_ratio=0.9).fit(X, y)", p.XGB_25, PANDAS),
    ("fixed = dict(n_estimators=25, learning_rate=0.2, max_depth=6, calibration=None); BuDROClassifier(sex, **fixed).fit(X, y)", p.XGB_25, PANDAS),
    ("BuDROClassifier([sex, race], **fixed, reweigh=1, class_weight='balanced').fit(X, y, weights)", p.XGB_25, PANDAS),
    *((f"BuDROClassifier(sex, **fixed, {option}).fit(X, y)", p.XGB_25, PANDAS) for option in (
        "solver='dual_sgd'",
        "solver='entropic'",
        "solver='entropic_sgd'",
        "plan_rate=1",
        "early_stopping=True",
        "monotone_constraints={age: 1}",
        "fair_metric=FairProjector(learn_directions=False)",
    )),
    ("report = audit(trees, X, y, [sex, race])", p.XGB_FIT, MODELLED[:3]),
    ("report.save(folder / 'audit.html')", p.PLOT, PANDAS),
    ("audit(trees, X, y, sensitive_features=amount, sample_weight=weights, limits={'impact_ratio': 0.8})", p.XGB_FIT, PANDAS),
])

LISTS = Family("Ranked lists", f"{inputs.N_LISTS} noisy orders of the same items, whole or cut to between a quarter and all. ranx gets its own objects, ready made, and gives no p-values. Sizes are items.", inputs.lists, (300, 20_000), ("strings", "integers", "Series", "mappings"), [
    ("aggregate_ranks(lists)", p.RANX),
    ("aggregate_ranks(tops)", p.RANX_TOPS),
    ("aggregate_ranks(lists, method='rank_product', n_items=50_000)", p.MEAN_RANK),
    ("jaccard_index(a, b)", p.SETS),
    ("top_k_spearman(a, b)", p.SPEARMAN),
    ("top_k_spearman(*tops[:2], impute='optimistic')", p.SPEARMAN),
    ("multivariate_spearman(lists)", p.ALL_SPEARMAN),
    ("multivariate_spearman(tops, impute='pessimistic')", p.ALL_SPEARMAN, ("strings", "integers")),
    ("stability_curve([a, b])", p.SPEARMAN),
    ("stability_curve(tops[:8])", p.ALL_SPEARMAN, ("strings", "integers")),
])

RANKERS = Family("Tables of ranks", f"{inputs.N_RANKERS} simulated rankers that leave a fifth unranked, and queries of 50 rows. Sizes are rows.", inputs.rankers, (500, 100_000), ("array", "pandas", "polars"), [
    ("RankAggregator().fit_predict(ranks)", p.PANDAS_RANKS),
    ("RankAggregator(larger_is_better=True).fit(ranks, y)", p.for_scale(p.PANDAS_RANKS)),
    ("RankAggregator(query=0).fit_predict(X)", p.PANDAS_QUERIES),
    ("RankAggregator(query=0).fit(X, y)", p.for_scale(p.PANDAS_QUERIES)),
    ("make_ndcg_scorer(0)(guesser, X, y)", p.NDCG),
])

FAMILIES = [SELECTORS, ANNDATA_TOOLS, FACTORIZATION, GENOTYPES, TRANSFORMERS, MEASURES, BOOSTING, LISTS, RANKERS]
