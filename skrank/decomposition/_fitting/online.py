"""Fits that see each row once or a few times: streams, files and clusters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skrank._core.matrix.block import Block
from skrank._core.matrix.row_blocks import RowBlocks, add_summaries
from skrank.decomposition._fitting.in_memory import Setup, fit_counts
from skrank.decomposition._kernels.entries import canonical, check_values
from skrank.decomposition._kernels.lanes import padded
from skrank.decomposition._objective.counts import Counts
from skrank.decomposition._objective.evidence import Evidence, weigh_block
from skrank.decomposition._objective.likelihood import Likelihood, Objective
from skrank.decomposition._objective.model import REFINING, STREAMING, Model
from skrank.decomposition._objective.row_solver import ROUGH, RowSolver
from skrank.decomposition._solvers.history import History

# The sample that starts a lazy fit, in stored entries: more for a larger model, within bounds.
SAMPLE_BOUNDS = (2**23, 2**26)
_ENTRIES_PER_PARAMETER = 64
_MOST_PASSES = 8
_SETTLED = 3e-4
_MOMENTUM = 0.8
_FORGETTING = 3

Fit = Callable[[Counts, Setup, History], Model]


def absorb(
    model: Model,
    blocks: RowBlocks,
    batch: np.ndarray,
    n_seen: int,
    learn_dispersions: bool,
) -> tuple[Model, float]:
    """Take one step of online EM (Cappé and Moulines); return the model and the rows' loss.

    Earlier rows were weighed under a worse model, so the t-th row counts in proportion to t³.
    """
    new = _weigh(model, blocks, batch, STREAMING)
    retention = (n_seen / (n_seen + blocks.shape[0])) ** _FORGETTING
    old = Evidence._make(retention * field for field in model.evidence)
    return _estimated(model, add_summaries(old, new), learn_dispersions).ordered(), new.loss


def with_batches(model: Model, places: np.ndarray, n_batches: int) -> Model:
    """Make room for new batches, which start with no effect. The old ones go to `places`."""

    def spread(values: np.ndarray, fill: float) -> np.ndarray:
        result = np.full((n_batches, values.shape[1]), fill)
        result[places] = values
        return result

    likelihood, evidence = model.objective.likelihood, model.evidence
    likelihood = replace(likelihood, effects=spread(likelihood.effects, 1.0))
    observed, loadings = spread(evidence.observed, 0.0), spread(evidence.batch_loadings, 0.0)
    objective = model.objective._replace(likelihood=likelihood)
    evidence = evidence._replace(observed=observed, batch_loadings=loadings)
    return replace(model, objective=objective, evidence=evidence)


def sample_rows(
    blocks: RowBlocks, n_components: int, rng: np.random.Generator, largest: bool
) -> np.ndarray:
    """Check all values, and draw rows to fit in memory: enough, or the `largest` sample allowed."""
    wanted = _ENTRIES_PER_PARAMETER * blocks.shape[1] * n_components
    budget = SAMPLE_BOUNDS[1] if largest else np.clip(wanted, *SAMPLE_BOUNDS)
    lengths = np.concatenate(list(blocks.map(_row_lengths)))
    order = rng.permutation(len(lengths))
    # A row's loadings take as much memory as some dozens of entries, even if it has none.
    sizes = np.cumsum(lengths[order] + 2 * n_components)
    return np.sort(order[: max(1, np.searchsorted(sizes, budget, side="right"))])


def fit_lazy(
    blocks: RowBlocks, batch: np.ndarray, setup: Setup, history: History, fit: Fit = fit_counts
) -> Model:
    """Fit a random sample of rows in memory, then refine on all rows, one pass per iteration.

    Refining cannot add a rare component, so a `fit` that looks for those gets the largest sample.
    """
    k, rng = setup.objective.n_components, setup.rng.spawn(1)[0]
    rows = sample_rows(blocks, k, rng, largest=fit is not fit_counts)
    is_whole = len(rows) == blocks.shape[0]
    if setup.loadings is not None:
        setup = replace(setup, loadings=setup.loadings[rows])
    pilot = history if is_whole else History(history.max_iter, history.tol, history.verbose)
    model = fit(Counts(blocks.take(rows), blocks.threads.count, batch[rows]), setup, pilot)
    if is_whole:
        return model
    history.converged = pilot.converged
    return _refine(model, blocks, batch, history)


def _refine(model: Model, blocks: RowBlocks, batch: np.ndarray, history: History) -> Model:
    """Take steps of EM on all rows, with momentum, until a pass gains little."""
    ahead, best = model, np.inf
    for index in range(min(history.max_iter, _MOST_PASSES)):
        evidence = _weigh(ahead, blocks, batch, REFINING)
        gain, best = best - evidence.loss, min(best, evidence.loss)
        history.record(best)
        if gain > 0:
            last, model = model, _estimated(ahead, evidence, learn_dispersions=False)
        if gain <= _SETTLED * best:
            break
        roots = np.sqrt(model.profiles)
        carried = roots + (_MOMENTUM if index else 0) * (roots - np.sqrt(last.profiles))
        ahead = replace(model, profiles=np.square(np.maximum(carried, roots / 2)))
    return model.ordered()


def _row_lengths(block: Block) -> np.ndarray:
    check_values(block)
    return np.diff(canonical(block).indptr)


def _weigh(model: Model, blocks: RowBlocks, batch: np.ndarray, pseudo_count: float) -> Evidence:
    row_solver = model.row_solver(pseudo_count)
    return blocks.sum(_project_and_weigh, batch, row_solver=row_solver, objective=model.objective)


def _project_and_weigh(
    block: Block, batch: np.ndarray, row_solver: RowSolver, objective: Objective
) -> Evidence:
    block = canonical(block)
    loadings = row_solver.loadings(block, batch, np.ones(block.n_columns, bool), ROUGH)
    return weigh_block(block, batch, loadings, padded(row_solver.profiles), objective)


def _estimated(model: Model, evidence: Evidence, learn_dispersions: bool) -> Model:
    old = model.objective.likelihood
    evidence, effects = evidence.with_new_effects(old.effects)
    dispersions = evidence.dispersions() if learn_dispersions else old.dispersions
    objective = model.objective._replace(likelihood=Likelihood(effects, dispersions))
    return Model(evidence.profiles(), objective, evidence, model.stability)
