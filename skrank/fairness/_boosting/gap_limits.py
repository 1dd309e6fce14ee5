"""Make a finished model meet limits on the gaps between groups, with more trees."""

from dataclasses import dataclass, replace
from typing import Any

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
from skrank.fairness._measures.outcomes import LEAST_LEAD

_LESSON: dict[str, Any] = {"n_rounds": 40, "max_depth": 6, "learning_rate": 0.5}
_LESSONS = 4
_HALVINGS = 6
_CLOSE = 0.15  # Of a pair's room. At most half of the way from its aim to its limit, too.
_LEAD_TO_KEEP = 0.2  # Of the uncorrected model's lead over chance.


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
    loss = recipe.loss
    raw_margins, mass = pooled(folds)
    rows = np.concatenate([fold.held.rows for fold in folds])
    margins, judged = line(raw_margins), replace(everyone[rows], mass=mass)
    parts = [Groups(part.codes[judged.rows], part.labels) for part in groups]
    rates = Rates(comparisons, parts, loss.in_rows(judged.mass), loss.has_repeats(everyone.mass))
    kind: Any = MeanCorrection if loss.together else ClassCorrection
    correction = kind(
        loss, margins, judged.mass, _proxies(comparisons, groups, folds, recipe), rates
    )
    uncorrected = correction.outputs_of(margins)
    pairs, first_lead = Pairs(rates, uncorrected), correction.skill(uncorrected).lead
    if not first_lead >= LEAST_LEAD:
        raise _at_chance(loss.together)

    def is_useful(outputs: np.ndarray) -> bool:
        return correction.skill(outputs).lead >= max(_LEAD_TO_KEEP * first_lead, LEAST_LEAD)

    def will_do(outputs: np.ndarray) -> bool:
        return is_useful(outputs) and (pairs.excess(rates.of(outputs))[pairs.is_judged] <= 0).all()

    path = trace_path(correction, pairs)
    steps = [correction.outputs(multipliers) for multipliers in path]
    # If one step misses the limits and the next is near chance, something between them may do.
    for _ in range(_HALVINGS):
        useful = list(map(is_useful, steps))
        if all(useful) or any(map(will_do, steps)) or not (far := useful.index(False)):
            break
        path.insert(far, (path[far - 1] + path[far]) / 2)
        steps.insert(far, correction.outputs(path[far]))
    # Where the aim costs too much, an earlier step may meet the limits with less to spare.
    for step in reversed(range(len(path))):
        booster, outputs = None, steps[step]
        if step < len(path) - 1:
            if not will_do(outputs):
                continue
            pairs.aim = np.maximum(pairs.aim, pairs.excess(rates.of(outputs)))
        if step:
            start = line(margins_of(boosted.booster, judged.features))
            booster, outputs = _teach(correction, pairs, path[step], judged, start, margins, recipe)
        if will_do(outputs):
            curve = _curve(correction, pairs, [*steps[:step], outputs], unit)
            return Limited(booster, curve, pairs.small_groups())
        steps[step] = outputs
    raise _unreachable(_curve(correction, pairs, list(filter(is_useful, steps)), unit))


def _curve(
    correction: Correction, pairs: Pairs, steps: list[np.ndarray], unit: float
) -> dict[str, np.ndarray]:
    points = [(*pairs.reached(each), *correction.skill(each)) for each in steps]
    curve = dict(zip((*Reached._fields, *Skill._fields), np.array(points).T, strict=True))
    del curve["lead"]
    return curve | {key: unit * curve[key] for key in ("gap", "gap_error")}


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


def _at_chance(is_regression: bool) -> ValueError:
    remedy = (
        ""
        if is_regression
        else ' If a class is rare, it may never be predicted: set class_weight="balanced".'
    )
    return ValueError(
        "Even without limits, the model's held-out predictions are no better than chance, so its "
        f"gaps would mean nothing.{remedy} Check that X has columns that predict y."
    )


def _unreachable(curve: dict[str, np.ndarray]) -> ValueError:
    reachable = [
        f"{name} of {float(f'{best(curve[key]):.3g}'):,g}"
        for key, name, best in (
            ("gap", "a gap", np.nanmin),
            ("impact_ratio", "an impact ratio", np.nanmax),
        )
        if not np.isnan(curve[key]).all()
    ]
    return ValueError(
        "Nothing but a model near chance was found to meet the limits. The best that a useful "
        f"one reached is {' and '.join(reachable) or 'unknown, since no group is large enough'}. "
        "Loosen the limits to somewhat beyond that. Tight ones are easier to meet for trees that "
        "read the protected columns, with split_on_protected=True."
    )
