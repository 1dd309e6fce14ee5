"""
Pairs of SNPs that replicate in two cohorts
===========================================

Screen each cohort, see how far down the two lists agree, and merge them.
"""

# %%
# Two simulated cohorts share six interacting pairs among 2,000 SNPs. One more SNP acts alone, and
# strongly, which makes no pair.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skrank.interaction import InteractionDisplay, InteractionSelector
from skrank.ranking import StabilityDisplay, aggregate_ranks, stability_curve

rng = np.random.default_rng(0)
names = np.array([f"rs{number}" for number in range(2000)])
chromosomes, positions = np.repeat(np.arange(1, 11), 200), np.tile(np.arange(200) * 50_000, 10)
frequencies = rng.uniform(0.25, 0.5, 2000)
planted = np.sort(rng.choice(2000, (6, 2), replace=False))


def cohort(n_people):
    X = rng.binomial(2, frequencies, (n_people, 2000)).astype(np.int8)
    logits = X[:, 0] - 3.0 + 0.85 * sum((X[:, a] == 1) == (X[:, b] == 1) for a, b in planted)
    X[rng.random(X.shape) < 0.01] = -127  # Missing calls.
    return pd.DataFrame(X, columns=names), logits > rng.logistic(size=n_people)


layout = {"column_groups": chromosomes, "column_positions": positions, "min_distance": 1_000_000}
screens = [InteractionSelector(100, **layout).fit(*cohort(size)) for size in (3000, 2500)]
print(screens[0].pairs_.head(8).to_string(float_format="{:.3g}".format))

# %%
# The first cohort's best pairs, and the table of the very best. ``display.save("pairs.html")``
# writes the same views as one interactive page.
display = InteractionDisplay(screens[0])
figure, axes = plt.subplots(2, 2, figsize=(11, 9), layout="constrained")
for ax, kind in zip(axes.flat, ("circular", "heatmap", "linear", "manhattan"), strict=True):
    display.plot(ax, kind=kind, n_pairs=30)
display.plot_pair(0)

# %%
# The lists agree on their first pairs, and are noise after that. Their chance agreement depends
# on how many pairs were tried.
lists = [screen.pairs_["first"] + " × " + screen.pairs_["second"] for screen in screens]
n_tried = screens[0].n_pairs_tested_
stability = StabilityDisplay(stability_curve(lists, n_items=n_tried)).plot()
print("Pairs that replicate:", stability.cutoff)

merged = aggregate_ranks(lists, n_items=n_tried).head(8)
merged["planted"] = merged["item"].isin([f"{a} × {b}" for a, b in names[planted]])
print(merged.to_string(float_format="{:.3g}".format))
plt.show()
