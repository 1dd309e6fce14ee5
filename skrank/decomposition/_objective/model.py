"""A fitted model, as plain data."""

from dataclasses import dataclass, replace

import numpy as np

from skrank.decomposition._objective.evidence import Evidence
from skrank.decomposition._objective.likelihood import Objective
from skrank.decomposition._objective.row_solver import RowSolver

# Pseudo-counts per feature and component, shared out by the features' overall frequencies.
PUBLISHED = 0.001  # Enough to keep every mean positive.
REFINING = 0.1  # Lets all rows revive an entry that a large sample left near zero.
STREAMING = 1.0  # The same, where the rows so far may be few.
SCORING = 1.0  # Keeps one unexpected count from deciding a comparison.
_CERTAIN = 1e18  # The counts on which given components are taken to rest.


@dataclass(frozen=True)
class Model:
    """The profiles, the objective they were fitted under, and what they rest on."""

    profiles: np.ndarray  # (n_features, n_components), on the scale that the penalties chose.
    objective: Objective
    evidence: Evidence  # From the rows so far; later rows add to it.
    stability: np.ndarray | None = None  # Of each component of a consensus.

    @classmethod
    def given(cls, profiles: np.ndarray, objective: Objective) -> "Model":
        """Return a model that takes `profiles` as they are, and its components as equally large."""
        n_batches, sums = len(objective.likelihood.effects), profiles.sum(axis=0)
        counts, nothing = _CERTAIN * profiles / sums, np.zeros(len(profiles))
        evidence = Evidence(
            loss=0.0,
            n_stored=1.0,
            counts=counts,
            exposure=np.tile(_CERTAIN / sums, (len(profiles), 1)),
            observed=np.tile(counts.sum(axis=1) / n_batches, (n_batches, 1)),
            batch_loadings=np.tile(_CERTAIN / sums / n_batches, (n_batches, 1)),
            excess=nothing,
            information=nothing,
        )
        return cls(profiles, objective, evidence)

    def ordered(self) -> "Model":
        """Put the components in falling order of the counts they account for."""
        evidence = self.evidence
        order = np.argsort(-evidence.counts.sum(axis=0), kind="stable")
        by_component = ("counts", "exposure", "batch_loadings")
        evidence = evidence._replace(
            **{key: getattr(evidence, key)[:, order] for key in by_component}
        )
        stability = None if self.stability is None else self.stability[order]
        return Model(self.profiles[:, order], self.objective, evidence, stability)

    @property
    def seen(self) -> np.ndarray:
        """Which features have had a count."""
        return self.evidence.observed.sum(axis=0) > 0

    @property
    def scales(self) -> np.ndarray:
        """What divides the profiles, and multiplies the loadings, so that profiles sum to one."""
        sums = self.profiles.sum(axis=0)
        return np.where(sums > 0, sums, 1.0)

    def components(self, pseudo_count: float) -> np.ndarray:
        """Return the profiles with unit sums, shrunk towards the overall feature frequencies."""
        totals, unit = self.evidence.observed.sum(axis=0), self.evidence.unit
        prior = pseudo_count * unit * self.profiles.size
        share = max(prior / (prior + totals.sum()), 1e-9)
        frequencies = (totals + unit) / (totals + unit).sum()
        shrunk = (1 - share) * self.profiles / self.scales + share * frequencies[:, None]
        return shrunk / shrunk.sum(axis=0)

    def specificity(self, n_rows: int) -> np.ndarray:
        """Return how many standard deviations above its mean each component puts each feature.

        That is the coefficient of a regression of standardised frequencies on the rows' shares.
        The variance comes from the model: sampling, a third of what would lie between rows that
        were each of one component, and a dispersion of 0.1 for what the components miss.
        """
        components, unit = self.components(PUBLISHED), self.evidence.unit
        sizes = self.evidence.counts.sum(axis=0) + unit
        depth = sizes.sum() / unit / n_rows if n_rows else len(components)
        shares = sizes / sizes.sum()
        means = components @ shares
        excess = components - means[:, None]
        variances = means / depth + (excess**2 / 3 + 0.1 * components**2) @ shares
        return excess / np.sqrt(variances)[:, None]

    def row_solver(self, pseudo_count: float, *, use_batches: bool = True) -> RowSolver:
        """Without `use_batches`, every row counts as one of the average batch."""
        likelihood = self.objective.likelihood
        if not use_batches:
            likelihood = replace(likelihood, effects=np.ones_like(likelihood.effects[:1]))
        unit = self.evidence.unit
        sizes = self.evidence.counts.sum(axis=0) + unit
        return RowSolver(
            self.components(pseudo_count) * self.scales,
            likelihood,
            self.objective.loading_penalty,
            seen=self.seen,
            fallback=0.1 * unit * sizes / sizes.sum() / self.scales,
            weights=self.objective.weights,
        )
