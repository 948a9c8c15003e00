"""Leaving out of imported trees each level that goes wherever an unseen one goes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from duckstat.functions.learning.trees import FIRST_LEVEL, LEAF, MISSING, UNSEEN, Ensemble, Tree

_STAND_IN = "0"  # a text predictor must have a level, and this one can also be read as a number or a date


def _sets_that_unseen_reaches(tree: Tree, levels: dict[int, list[str]]) -> Iterator[tuple[int, np.ndarray]]:
    """With their predictors."""
    sets = iter(tree.sets)
    turned_away: list[frozenset[int]] = [frozenset()]  # for each node, the predictors whose unseen level cannot come
    for node, predictor in enumerate(tree.predictors.tolist()):
        if predictor == LEAF:
            continue
        here = turned_away[node]
        if predictor not in levels:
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


def with_needed_levels(ensemble: Ensemble, levels: dict[int, list[str]]) -> tuple[Ensemble, dict[int, list[str]]]:
    """All splits of the predictors in `levels` are by sets."""
    is_needed = {place: np.zeros(FIRST_LEVEL + len(names), bool) for place, names in levels.items()}
    for tree in ensemble.trees:
        if tree.sets:
            for place, goes_right in _sets_that_unseen_reaches(tree, levels):
                is_needed[place] |= goes_right != goes_right[UNSEEN]

    kept_levels, kept_slots = {}, {}
    for place, names in levels.items():
        kept = np.flatnonzero(_with_twins(names, is_needed[place][FIRST_LEVEL:]))
        kept_levels[place] = [names[level] for level in kept] or [_STAND_IN]
        kept_slots[place] = np.append([MISSING, UNSEEN], FIRST_LEVEL + kept if len(kept) else UNSEEN)

    def with_kept_slots(tree: Tree) -> Tree:
        places = tree.split_predictors[np.isin(tree.split_predictors, list(levels))].tolist()
        return replace(tree, sets=[own[kept_slots[place]] for place, own in zip(places, tree.sets, strict=True)])

    return replace(ensemble, trees=list(map(with_kept_slots, ensemble.trees))), kept_levels
