"""Storing trees without the levels of text that no split needs, since a level may be a name or an address.

A level that goes where an unseen one would at every split is left out. Of the others, a model keeps only between which
thresholds they lie, and not their mean outcomes or their ranks.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from duckstat.functions.learning.kinds import Learned
from duckstat.functions.learning.trees import FIRST_LEVEL, LEAF, MISSING, UNSEEN, Ensemble, Tree
from duckstat.modelling.contents import Predictor

_STAND_IN = "0"  # a text predictor must have a level. This one is scored as an unseen one is.


def _set_predictors(tree: Tree, by_sets: list[int]) -> list[int]:
    """The predictor of each of the tree's sets."""
    return tree.split_predictors[np.isin(tree.split_predictors, by_sets)].tolist() if tree.sets else []


def _with_interval_numbers(ensemble: Ensemble) -> Ensemble:
    """The value of a slot becomes the number of its predictor's thresholds that are below it."""
    predictors = np.concatenate([tree.split_predictors for tree in ensemble.trees])
    thresholds = np.concatenate([tree.thresholds for tree in ensemble.trees])
    slot_values = {}
    for place, values in ensemble.slot_values.items():
        is_own = (predictors == place) & (thresholds < np.inf)  # at infinity, a split only sets NULL apart
        distinct, numbers = np.unique(thresholds[is_own], return_inverse=True)
        thresholds[is_own] = numbers + 0.5
        slot_values[place] = np.where(np.isnan(values), np.nan, np.searchsorted(distinct, values))
    of_trees = np.split(thresholds, np.cumsum([len(tree.thresholds) for tree in ensemble.trees])[:-1])
    trees = [replace(tree, thresholds=own) for tree, own in zip(ensemble.trees, of_trees, strict=True)]
    return replace(ensemble, trees=trees, slot_values=slot_values)


def _sets_that_unseen_reaches(tree: Tree, by_sets: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
    """With their predictors."""
    sets = iter(tree.sets)
    turned_away: list[frozenset[int]] = [frozenset()]  # for each node, the predictors whose unseen level cannot come
    for node, predictor in enumerate(tree.predictors.tolist()):
        if predictor == LEAF:
            continue
        here = turned_away[node]
        if predictor not in by_sets:
            turned_away += [here, here]
            continue
        goes_right = next(sets)
        if predictor not in here:
            yield predictor, goes_right
        turned_away += [here | {predictor}, here] if goes_right[UNSEEN] else [here, here | {predictor}]


def _with_twins(names: list[str], kept: np.ndarray) -> np.ndarray:
    """Also keep the large integers that a DOUBLE takes for a kept one, so that `predict` still asks for text."""
    numbers = np.array([float(name) if name.lstrip("-").isdecimal() and name.isascii() else np.nan for name in names])
    return kept | np.isin(numbers, numbers[kept])


def _needed_levels(ensemble: Ensemble, predictors: list[Predictor], by_sets: list[int]) -> dict[int, np.ndarray]:
    """For each text predictor, the numbers of the levels that some split tells from an unseen one."""
    differs = {place: values != values[UNSEEN] for place, values in ensemble.slot_values.items()}
    differs |= {place: np.zeros(FIRST_LEVEL + len(predictors[place].levels or []), bool) for place in by_sets}
    for tree in ensemble.trees:
        if tree.sets:
            for place, goes_right in _sets_that_unseen_reaches(tree, set(by_sets)):
                differs[place] |= goes_right != goes_right[UNSEEN]
    return {
        place: np.flatnonzero(_with_twins(predictors[place].levels or [], slots[FIRST_LEVEL:]))
        for place, slots in differs.items()
    }


def with_needed_levels(ensemble: Ensemble, predictors: list[Predictor], **fields: Any) -> Learned:
    """As `Ensemble.learned`, with the same predictions."""
    if ensemble.slot_values:
        ensemble = _with_interval_numbers(ensemble)
    by_sets = [
        place for place, each in enumerate(predictors) if each.levels is not None and place not in ensemble.slot_values
    ]
    slots = {}
    kept_predictors = list(predictors)
    for place, needed in _needed_levels(ensemble, predictors, by_sets).items():
        all_levels = predictors[place].levels or []
        levels = [all_levels[number] for number in needed]
        slots[place] = np.concatenate([[MISSING, UNSEEN], FIRST_LEVEL + needed if levels else [UNSEEN]])
        kept_predictors[place] = replace(predictors[place], levels=levels or [_STAND_IN])

    def with_kept_slots(tree: Tree) -> Tree:
        pairs = zip(_set_predictors(tree, by_sets), tree.sets, strict=True)
        return replace(tree, sets=[goes_right[slots[place]] for place, goes_right in pairs])

    trees = list(map(with_kept_slots, ensemble.trees))
    slot_values = {place: values[slots[place]] for place, values in ensemble.slot_values.items()}
    learned = replace(ensemble, trees=trees, slot_values=slot_values).learned(**fields)
    return replace(learned, predictors=kept_predictors)
