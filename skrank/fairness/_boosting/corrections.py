"""Corrections of a finished model that are linear in a few multipliers.

With true probabilities, the best model that is blind to the groups and meets limits on their rates
has this form. A correction turns multipliers into *outputs*, rows × outputs, whose means are the
rates: a one-hot prediction, or the predicted amount.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skrank.fairness._boosting.log_loss import LogLoss, likeliest, probabilities
from skrank.fairness._boosting.rates import Comparison, Rates
from skrank.fairness._boosting.squared_loss import SquaredLoss
from skrank.fairness._transport.problem import as_mix

Proxies = list[tuple[Comparison, np.ndarray]]


class Smooth(NamedTuple):
    """What is to be minimised and the rates, each with its derivatives in the multipliers."""

    cost: float
    gradient: np.ndarray
    rates: np.ndarray
    jacobian: np.ndarray


class Skill(NamedTuple):
    """The score that is kept as high as it can be, and how far the model is above chance."""

    score: float
    score_error: float
    lead: float


class ClassCorrection:
    """Predict the class whose probability, plus the multipliers' terms, is highest."""

    def __init__(
        self, loss: LogLoss, margins: np.ndarray, mass: np.ndarray, proxies: Proxies, rates: Rates
    ) -> None:
        self.loss, self._proxies, self._rates = replace(loss, is_balanced=False), proxies, rates
        self._worth = loss.prior / np.maximum(mass.sum(axis=0), 1e-300)  # Of a unit of each label.
        self._mass, self._n_rows = mass, loss.count(mass)
        self._base, self._terms, self._classes = self._design(margins)
        self.size = len(self._classes)
        self._spread = 2 * self._base.std(axis=1).mean() + 1e-9
        # For each class, the rows of its rates and last that of its share of the accuracy.
        self._cells = [np.flatnonzero(rates.output == k) for k in range(mass.shape[1])]
        self._sums = [
            sparse.vstack([rates.weights[cells], sparse.csr_array(right[None])], format="csr")
            for cells, right in zip(self._cells, (mass * self._worth).T, strict=True)
        ]

    def _design(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the probabilities and the terms, as rows, and the class that each term adds to."""
        base = np.ascontiguousarray(probabilities(margins).T)
        per_row = (1 / np.maximum(self._worth, 1e-300)) @ base
        terms, classes = [base[1:]], list(range(1, len(base)))
        for each, scores in self._proxies:
            terms.append(
                scores.T * (per_row / per_row.mean() if each.label is None else base[each.output])
            )
            classes += [each.output] * scores.shape[1]
        return base, np.concatenate(terms), np.array(classes)

    def _scores(self, multipliers: np.ndarray, base: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return base + ((np.arange(len(base))[:, None] == self._classes) * multipliers) @ terms

    def outputs(self, multipliers: np.ndarray) -> np.ndarray:
        return self.outputs_of(self._scores(multipliers, self._base, self._terms).T)

    def outputs_of(self, margins: np.ndarray) -> np.ndarray:
        return np.eye(len(self._base))[likeliest(margins)]

    def smooth(self, multipliers: np.ndarray, softness: float) -> Smooth:
        """Replace the choice of a class by a softmax, as wide as that share of their spread."""
        width = softness * self._spread
        chances = self._scores(multipliers, self._base, self._terms) / width
        chances -= chances.max(axis=0)
        chances = np.exp(np.maximum(chances, -40, out=chances), out=chances)
        chances /= chances.sum(axis=0)
        rates, jacobian = (
            np.empty(len(self._rates.output)),
            np.empty((len(self._rates.output), self.size)),
        )
        accuracy, gradient = 0.0, np.zeros(self.size)
        close = np.flatnonzero(chances.max(axis=0) < 1 - 1e-5)  # The others barely move.
        terms, near = self._terms[:, close].T / width, chances[:, close].T
        pulls = terms * near[:, self._classes]
        for k, (cells, sums) in enumerate(zip(self._cells, self._sums, strict=True)):
            values = sums @ chances[k]
            slopes = sums[:, close] @ ((terms * (self._classes == k) - pulls) * near[:, [k]])
            rates[cells], jacobian[cells] = values[:-1], slopes[:-1]
            accuracy, gradient = accuracy + values[-1], gradient + slopes[-1]
        return Smooth(-accuracy, -gradient, rates, jacobian)

    def skill(self, outputs: np.ndarray) -> Skill:
        totals = self._mass.sum(axis=0)
        present = totals > 0
        recalls = (outputs * self._mass).sum(axis=0)[present] / totals[present]
        prior, sizes = self.loss.prior[present], self._n_rows * totals[present] / totals.sum()
        error = np.sqrt(np.square(prior) @ (recalls * (1 - recalls) / sizes))
        return Skill(prior @ recalls / prior.sum(), error, recalls.mean() - 1 / len(recalls))

    def lesson(self, multipliers: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Return the mass that teaches trees this correction of a model with these margins."""
        scores = self._scores(multipliers, *self._design(margins)[:2]).T
        scores -= np.minimum(
            scores.min(axis=1, keepdims=True), 0
        )  # Less than none is for the rest.
        return (scores + 1e-9) * self._mass.sum(axis=1, keepdims=True)


class MeanCorrection:
    """Add the multipliers' terms to the prediction."""

    def __init__(
        self,
        loss: SquaredLoss,
        margins: np.ndarray,
        mass: np.ndarray,
        proxies: Proxies,
        rates: Rates,
    ) -> None:
        self.loss, self._margins, self._mass, self._rates = loss, margins, mass, rates
        self._shares, self._targets = mass.sum(axis=1) / mass.sum(), loss.targets(mass)
        self._terms = np.column_stack([np.ones(len(mass)), *(scores for _, scores in proxies)])
        self.size = self._terms.shape[1]

    def outputs(self, multipliers: np.ndarray) -> np.ndarray:
        return self.outputs_of(self._margins + self._terms @ multipliers)

    def outputs_of(self, margins: np.ndarray) -> np.ndarray:
        return margins[:, None]

    def smooth(self, multipliers: np.ndarray, softness: float) -> Smooth:
        outputs = self.outputs(multipliers)
        errors = outputs[:, 0] - self._targets
        gradient = 2 * (self._shares * errors) @ self._terms
        jacobian = self._rates.weights @ self._terms
        return Smooth(self._shares @ errors**2, gradient, self._rates.of(outputs), jacobian)

    def skill(self, outputs: np.ndarray) -> Skill:
        errors = np.square(outputs[:, 0] - self._targets) / (self.loss.of_constant(self._mass) or 1)
        score = 1 - self._shares @ errors
        spread = self._shares @ np.square(errors - (1 - score))
        return Skill(score, np.sqrt(spread / self.loss.count(self._mass)), score)

    def lesson(self, multipliers: np.ndarray, margins: np.ndarray) -> np.ndarray:
        wanted = as_mix(margins + self._terms @ multipliers, self.loss.ends)
        return wanted * self._mass.sum(axis=1, keepdims=True)


Correction = ClassCorrection | MeanCorrection
