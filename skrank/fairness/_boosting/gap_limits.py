"""Make a finished model meet limits on the gaps between groups, with more trees."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import xgboost

from skrank.fairness._attributes.groups import Groups
from skrank.fairness._boosting.corrections import (
    ClassCorrection,
    Correction,
    MeanCorrection,
    Proxies,
    Skill,
)
from skrank.fairness._boosting.held_out import Fold, pooled
from skrank.fairness._boosting.loss import Line
from skrank.fairness._boosting.multipliers import miss, solve_sharply, trace_path
from skrank.fairness._boosting.proxies import proxy_scores
from skrank.fairness._boosting.rates import Comparison, Pairs, Rates, Reached
from skrank.fairness._boosting.rounds import Boosted, Recipe, Sample, boost
from skrank.fairness._boosting.trees import margins_of

_LESSON = {"n_rounds": 40, "max_depth": 6, "learning_rate": 0.5}
_LESSONS = 4
_CLOSE = 0.15  # Of a pair's room. At most half of the way from its aim to its limit, too.
_NEAR_CHANCE = (0.2, 0.01)  # A lead under this share of the first model's, or under this itself.


@dataclass(frozen=True)
class Limited:
    """The trees to add, if any, and the held-out figures of ever tighter corrections.

    The last point of the `curve` is the model's own.
    """

    booster: xgboost.Booster | None
    curve: dict[str, np.ndarray]
    small_groups: list[str]


def meet_limits(
    comparisons: list[Comparison],
    groups: list[Groups],
    everyone: Sample,
    boosted: Boosted,
    line: Line,
    folds: list[Fold],
    recipe: Recipe,
    unit: float,
) -> Limited:
    """Solve for a correction on the `folds`, and teach it to trees that continue the `boosted`.

    `everyone` holds all distinct rows. Gaps are reported in multiples of `unit`.
    """
    margins, judged = line(pooled(folds)[0]), _judged_rows(everyone, folds)
    parts = [Groups(part.codes[judged.rows], part.labels) for part in groups]
    rates = Rates(comparisons, parts, judged.mass, recipe.loss.has_repeats(everyone.mass))
    kind: Any = MeanCorrection if recipe.loss.together else ClassCorrection
    correction = kind(
        recipe.loss, margins, judged.mass, _proxies(comparisons, groups, folds, recipe), rates
    )
    pairs = Pairs(rates, correction.outputs_of(margins))

    path = trace_path(correction, pairs)
    booster, outputs = None, [correction.outputs(multipliers) for multipliers in path]
    if len(path) > 1:
        start = line(margins_of(boosted.booster, judged.features))
        booster, outputs[-1] = _teach(correction, pairs, path[-1], judged, start, margins, recipe)
    points = [(*pairs.reached(each), *correction.skill(each)) for each in outputs]
    curve = dict(zip((*Reached._fields, *Skill._fields), np.array(points).T, strict=True))
    curve["gap"], curve["gap_error"] = unit * curve["gap"], unit * curve["gap_error"]

    lead = curve.pop("lead")
    is_useful = lead >= min(max(_NEAR_CHANCE[0] * lead[0], _NEAR_CHANCE[1]), lead[0])
    is_met = (pairs.excess(rates.of(outputs[-1]))[pairs.is_judged] <= 0).all()
    if not (is_met and is_useful[-1]):
        _refuse(curve, is_useful)
    return Limited(booster, curve, pairs.small_groups())


def _judged_rows(everyone: Sample, folds: list[Fold]) -> Sample:
    rows = np.concatenate([fold.held.rows for fold in folds])
    return replace(everyone[rows], mass=pooled(folds)[1])


def _proxies(
    comparisons: list[Comparison], groups: list[Groups], folds: list[Fold], recipe: Recipe
) -> Proxies:
    """Each group of each column gets a term, but the largest, whose score the others imply."""
    members = np.column_stack(
        [
            part.codes[:, None]
            == np.delete(np.arange(len(part.labels)), np.bincount(part.codes).argmax())
            for part in groups
        ]
    ).astype(np.float32)
    distinct = {(each.output, each.label): each for each in comparisons}.values()
    labels = {each.label for each in distinct}
    scores = {label: proxy_scores(folds, members, label, recipe) for label in labels}
    return [(each, scores[each.label]) for each in distinct]


def _teach(
    correction: Correction,
    pairs: Pairs,
    multipliers: np.ndarray,
    judged: Sample,
    start: np.ndarray,
    held_out: np.ndarray,
    recipe: Recipe,
) -> tuple[xgboost.Booster, np.ndarray]:
    """Fit trees to the correction from the margins `start`; return them and their held-out outputs.

    Where they miss an aim, it is tightened by that much and they are fitted again.
    """
    whole = dict.fromkeys(
        ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"), 1
    )
    free = {"gamma": 0, "reg_alpha": 0, "reg_lambda": 1, "min_child_weight": 1, "max_leaves": 0}
    lesson = replace(recipe, loss=correction.loss, params=recipe.params | whole | free, rules=None)
    lesson = replace(lesson, patience=None, **_LESSON)
    tried, aim = [], pairs.aim
    slack = np.minimum(_CLOSE * pairs.room, np.where(pairs.is_judged, -aim / 2, np.inf))
    for _ in range(_LESSONS):
        rows = replace(judged, mass=correction.lesson(multipliers, start))
        taught = boost(rows, lesson, None, "Limiting gaps", start)
        outputs = correction.outputs_of(held_out + taught.margins - start)
        tried.append((miss(pairs, outputs, pairs.aim + slack), taught.booster, outputs))
        if tried[-1][0] <= 0 or len(tried) == _LESSONS:
            break
        aim = aim - (pairs.excess(pairs.rates.of(outputs)) - pairs.aim).clip(0)
        multipliers = solve_sharply(correction, pairs, aim, multipliers)
    return min(tried, key=lambda each: each[0])[1:]


def _refuse(curve: dict[str, np.ndarray], is_useful: np.ndarray) -> NoReturn:
    reachable = [
        f"{name} of {best(curve[key][is_useful]):.3g}"
        for key, name, best in (
            ("gap", "a gap", np.min),
            ("impact_ratio", "an impact ratio", np.max),
        )
        if not np.isnan(curve[key]).all()
    ]
    raise ValueError(
        "The limits could be met only by a model near chance, if at all. The best that a useful "
        f"one reached is {' and '.join(reachable) or 'unknown, since no group is large enough'}. "
        "Loosen the limits to somewhat beyond that, or let the trees read the protected columns, "
        "with split_on_protected=True."
    )
