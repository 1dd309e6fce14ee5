"""Check the estimators' parameters and side arrays, and turn them into a setup."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, check_random_state

from skrank._core.checks import (
    check_choice,
    check_column_order,
    check_count,
    check_flag,
    check_number,
    unmasked,
)
from skrank._core.table.labels import encode_labels, positions_in
from skrank._core.threads import thread_count
from skrank.decomposition._fitting.in_memory import Setup
from skrank.decomposition._objective.evidence import DISPERSION_RANGE
from skrank.decomposition._objective.likelihood import Likelihood, Objective, Penalty
from skrank.decomposition._objective.model import Model
from skrank.decomposition._objective.weights import SCHEMES
from skrank.decomposition._solvers import PROPOSALS, em
from skrank.decomposition._solvers.alternating import Alternating

MAX_COMPONENTS = 1024
MAX_FACTOR_VALUES = 2**29
MAX_BATCH_EFFECTS = 2**25
_FIRST_DISPERSION = 0.1
_WEIGHT_RANGE = (1e-6, 1e6)


def check_model(nmf: Any) -> None:
    """Check what both estimators have, as far as that can be done without the data."""
    check_count(nmf.n_components, "n_components")
    if nmf.n_components > MAX_COMPONENTS:
        raise ValueError(f"n_components must be at most {MAX_COMPONENTS}; got {nmf.n_components}.")
    check_choice(nmf.distribution, "distribution", ("poisson", "negative_binomial"))
    if isinstance(nmf.feature_weights, str):
        check_choice(nmf.feature_weights, "feature_weights", (*SCHEMES, None))
    check_count(nmf.max_iter, "max_iter")
    check_number(nmf.tol, "tol", 0)
    thread_count(nmf.n_jobs)
    if nmf.dispersion is not None and nmf.distribution == "poisson":
        raise ValueError(
            "dispersion is given, but Poisson counts have none. "
            'Set distribution="negative_binomial", or leave dispersion out.'
        )


def check_solver(nmf: Any) -> None:
    """Check the parameters that only SampledNMF has."""
    check_choice(nmf.solver, "solver", ("auto", "em", *PROPOSALS))
    check_choice(nmf.init, "init", ("kmeans", "random", "custom"))
    check_count(nmf.n_passes, "n_passes")
    for name in ("adaptive_step", "warm_start"):
        check_flag(getattr(nmf, name), name)
    check_number(nmf.learning_rate, "learning_rate", 0, closed="neither")
    check_number(nmf.l1_ratio, "l1_ratio", 0, 1)
    check_number(nmf.alpha_W, "alpha_W", 0)
    if nmf.alpha_H != "same":
        check_number(nmf.alpha_H, "alpha_H", 0)


def check_size(n_held: int, n_components: int) -> None:
    """Refuse factors that are too large. `n_held` counts features and rows in memory."""
    if n_held * max(n_components, 16) > MAX_FACTOR_VALUES:
        raise ValueError(
            f"(rows + features) × max(n_components, 16) must be at most {MAX_FACTOR_VALUES:,}. "
            "Use fewer components or features, or pass X as a Dask array, whose rows do not count."
        )


def check_start(init: str, W: Any, H: Any) -> None:
    """Require starting factors exactly when they will be used."""
    if init == "custom" and H is None:
        raise ValueError('init="custom" needs the starting components: call fit(X, H=H).')
    if init != "custom" and not (W is None and H is None):
        raise ValueError(f'W and H are not used with init={init!r}. Set init="custom".')


def check_continuable(setup: Setup, model: Model) -> None:
    """Require the kind of loss under which the earlier rows were weighed."""

    def kind(objective: Objective, weights: Any) -> tuple[Any, ...]:
        penalties = objective.loading_penalty, objective.profile_penalty
        return objective.likelihood.dispersions is None, weights is None, penalties

    if kind(setup.objective, setup.weights) != kind(model.objective, model.objective.weights):
        raise ValueError(
            "distribution, feature_weights and the penalties cannot change between calls of "
            "partial_fit. Set them back, or call fit."
        )


def given_profiles(components: Any) -> np.ndarray:
    """Check components that come from the user, and return a transposed copy."""
    profiles = _non_negative(components, "components").T.copy()
    if profiles.shape[1] > max(profiles.shape[0], 100):
        raise ValueError(
            f"components has {profiles.shape[1]:,} rows and {profiles.shape[0]:,} columns, but "
            "each row must be a component, and each column a feature. Transpose it."
        )
    if not (is_live := profiles.any(axis=0)).all():
        raise ValueError(
            f"components {np.flatnonzero(~is_live).tolist()} are all zeros. Drop them."
        )
    return profiles


def check_given(nmf: Any, profiles: np.ndarray) -> None:
    """Require parameters that fit given profiles, and leave nothing to be estimated."""
    if nmf.n_components != profiles.shape[1]:
        raise ValueError(f"There are {profiles.shape[1]} components. Leave n_components out.")
    if learns_dispersions(nmf) or isinstance(nmf.feature_weights, str):
        raise ValueError(
            "Without data, dispersion and feature_weights cannot be estimated. Give them as "
            "numbers, such as the dispersions_ and feature_weights_ of a fitted model."
        )


def given_effects(effects: Mapping[Any, Any] | None, components: Any) -> tuple[Any, np.ndarray]:
    """Return the sorted labels, or None, and a row of effects for each."""
    n_features = np.shape(components)[1]
    if effects is None:
        return None, np.ones((1, n_features))
    if not isinstance(effects, Mapping) or not effects:
        raise ValueError("batch_effects must be a dict from each batch's label to its factors.")
    labels = encode_labels(list(effects), "batch_effects")[0]
    for label in labels:
        check_column_order(getattr(components, "columns", None), batch_effects=effects[label])
    rows = _factor([effects[label] for label in labels], "batch_effects", (len(labels), n_features))
    if not rows.all() or (len(rows) == 1 and not np.allclose(rows, 1)):
        raise ValueError("batch_effects must be positive, and all ones if there is only one batch.")
    return labels, rows


def feature_names(X: Any, features: Any) -> pd.Index:
    """Return what `project` is to match."""
    names = getattr(X, "columns", None) if features is None else features
    if names is None:
        raise ValueError(
            "X has no column names to match. Pass features, such as adata.var_names, or call "
            "transform if X has the columns of fit."
        )
    return pd.Index(list(names))


def more_batches(known: np.ndarray, batch: Any, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `known` labels merged with those of `batch`, and where the known ones now are."""
    if batch is None:
        raise ValueError("The model was fitted with batch, so partial_fit needs batch too.")
    labels = pd.Index(known).append(pd.Index(encode_labels(batch, "batch")[0]))
    merged, places = encode_labels(labels, "batch")
    check_batch_count(len(merged), n_features)
    return merged, places[: len(known)]


def check_batch_count(n_batches: int, n_features: int) -> None:
    """Refuse more batch effects than could be meant."""
    if n_batches * n_features > MAX_BATCH_EFFECTS:
        raise ValueError(
            f"batch has {n_batches:,} labels, but batches × features must be at most "
            f"{MAX_BATCH_EFFECTS:,}. batch must be categorical; merge batches or drop features."
        )


def make_setup(nmf: Any, shape: tuple[int, int], n_batches: int) -> Setup:
    """Gather what a fit by the default solver needs from the estimator `nmf`."""
    n_features = shape[1]
    check_batch_count(n_batches, n_features)
    rng = np.random.default_rng(check_random_state(nmf.random_state).randint(2**31))
    likelihood = Likelihood(np.ones((n_batches, n_features)), _dispersions(nmf, n_features))
    objective = Objective(int(nmf.n_components), likelihood)
    weights = _weights(nmf.feature_weights, n_features)
    return Setup(objective, learns_dispersions(nmf), em.solve, "kmeans", rng, weights=weights)


def with_solver(setup: Setup, nmf: Any, shape: tuple[int, int], W: Any, H: Any) -> Setup:
    """Add SampledNMF's solver, penalties and start. `W` and `H` are starting factors."""
    (n_samples, n_features), k = shape, setup.objective.n_components
    solve = setup.solve
    if nmf.solver in PROPOSALS:
        steps = nmf.n_passes, float(nmf.learning_rate), bool(nmf.adaptive_step)
        solve = Alternating(PROPOSALS[nmf.solver], *steps, setup.rng)
    return replace(
        setup,
        objective=Objective(k, setup.objective.likelihood, *_penalties(nmf, n_features)),
        solve=solve,
        init=nmf.init,
        profiles=None if H is None else _factor(H, "H", (k, n_features)).T,
        loadings=None if W is None else _factor(W, "W", (n_samples, k)),
    )


def learns_dispersions(nmf: Any) -> bool:
    return nmf.distribution == "negative_binomial" and nmf.dispersion is None


def batch_codes(batch: Any, known: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Return each row's position among the `known` batches, or zeros without `batch`."""
    if batch is None:
        return np.zeros(n_rows, np.intp)
    if known is None:
        raise ValueError("batch is given, but the model was fitted without. Pass it to fit too.")
    labels, codes = encode_labels(batch, "batch", n_rows)
    places = positions_in(known, labels)
    if (places < 0).any():
        raise ValueError(
            f"batch holds {labels[places < 0].tolist()[:5]}, which fit did not see. Add those rows "
            "with partial_fit, or call project, which estimates the effects of new batches."
        )
    return places[codes]


def _penalties(nmf: Any, n_features: int) -> tuple[Penalty, Penalty]:
    mix = Penalty(float(nmf.l1_ratio), float(1 - nmf.l1_ratio))
    alpha_H = nmf.alpha_W if nmf.alpha_H == "same" else nmf.alpha_H
    return mix.times(float(nmf.alpha_W) * n_features), mix.times(float(alpha_H))


def _dispersions(nmf: Any, n_features: int) -> np.ndarray | None:
    if nmf.distribution == "poisson":
        return None
    values = np.asarray(_FIRST_DISPERSION if nmf.dispersion is None else nmf.dispersion)
    if values.shape not in ((), (n_features,)) or values.dtype.kind not in "iuf":
        raise ValueError(
            f"dispersion must be None, a number, or {n_features} numbers, one per feature; "
            f"got {values.dtype} of shape {values.shape}."
        )
    if not ((values >= 0) & (values <= 1e6)).all():
        raise ValueError("dispersion must be from 0 to 1e6: variance = mean + dispersion × mean².")
    return np.maximum(np.broadcast_to(values.astype(float), n_features), DISPERSION_RANGE[0])


def _weights(choice: Any, n_features: int) -> Any:
    if choice is None or isinstance(choice, str):
        return choice
    values = np.asarray(unmasked(choice))
    if values.shape != (n_features,) or values.dtype.kind not in "iuf":
        raise ValueError(
            f"feature_weights must be None, one of {SCHEMES}, or {n_features} numbers, one per "
            f"feature; got {values.dtype} of shape {values.shape}."
        )
    low, high = _WEIGHT_RANGE
    if not ((values >= low) & (values <= high)).all():
        raise ValueError(
            f"feature_weights must be from {low:g} to {high:g}. To ignore a feature, drop it."
        )
    return values.astype(float)


def _non_negative(values: Any, name: str) -> np.ndarray:
    return check_array(unmasked(values), dtype=float, input_name=name, ensure_non_negative=True)


def _factor(values: Any, name: str, shape: tuple[int, int]) -> np.ndarray:
    factor = _non_negative(values, name)
    if factor.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {factor.shape}.")
    if not factor.any():
        raise ValueError(f"{name} is all zeros. Give a starting factor with positive entries.")
    return factor
