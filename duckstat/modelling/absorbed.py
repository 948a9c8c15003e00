"""The absorbed effects of some groups' rows, and the fields that report them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from duckstat.accumulators.factor import Factor
from duckstat.declare.shapes import List, Struct, Table
from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import BIGINT, DOUBLE, VARCHAR
from duckstat.engine.calls.results import Lists
from duckstat.numerics.effects import Effects, perfectly_fitted
from duckstat.numerics.inference import Fields
from duckstat.numerics.levels import Levels
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import distinct_rows
from duckstat.runtime.threads import interruptible

EFFECT_TABLE = Table("term mean sd", levels=List(List(VARCHAR)), estimates=List(DOUBLE))
ABSORBED = Struct(n_singletons=BIGINT, n_separated=BIGINT, absorbed_digest=BIGINT, absorbed=EFFECT_TABLE)
ALL_DROPPED = "The effects fit every row perfectly, as when each level has one row. Absorb fewer, or wider, effects."


class EffectLabels(NamedTuple):
    term: str
    texts: list[pa.Array]  # for each of its columns, with an item for each key


def keys_of(term: str, factors: Sequence[Factor]) -> tuple[np.ndarray, EffectLabels]:
    """Of each row, in the order of the labels."""
    texts = [factor.levels.cast(pa.large_string()) for factor in factors]
    if len(factors) == 1:
        return factors[0].codes, EffectLabels(term, texts)
    combinations, keys = distinct_rows(np.array([factor.codes for factor in factors]).T)
    return keys, EffectLabels(term, list(map(arrays.take, texts, combinations.T)))


def digest_of(estimates: np.ndarray, offsets: np.ndarray, text: np.ndarray) -> int:
    """Of one model's effects, with the offsets at which their levels start in the text."""
    digest = hashlib.sha256(np.ascontiguousarray(estimates + 0.0, "<f8").data)
    digest.update(np.diff(offsets).astype("<i4").data)
    digest.update(text[offsets[0] : offsets[-1]].data)
    return int.from_bytes(digest.digest()[:6])


def _by_group(counts: np.ndarray) -> np.ndarray:
    """The order of some runs' items, group after group. `counts` has a row for each run, with each group's items."""
    groups = np.tile(np.arange(counts.shape[1]), len(counts))
    return np.argsort(np.repeat(groups, counts.ravel()), kind="stable")


def effect_fields(
    labels: list[EffectLabels],
    each: list[Levels],
    estimates: Sequence[np.ndarray],
    weights: np.ndarray,
    name: str = "absorbed",
) -> Fields:
    """The field of that name, and its digest. They are NULL in a group whose estimates are NaN."""
    groups = len(each[0].groups)
    counts = np.array([levels.counts for levels in each])
    widths = [len(own.texts) for own in labels]
    text_counts = np.repeat(counts, widths, axis=0)
    texts = pa.concat_arrays(
        [arrays.take(text, levels.keys) for own, levels in zip(labels, each, strict=True) for text in own.texts]
    )
    numbers = np.concatenate(estimates)
    if groups > 1:
        texts = arrays.take(texts, _by_group(text_counts))
        numbers = numbers[_by_group(counts)]

    of_numbers = Segments(counts.sum(axis=0))
    text_starts = Segments(text_counts.sum(axis=0)).starts
    offsets, text = arrays.text_buffers(texts)
    digests = [
        digest_of(
            numbers[slice(*of_numbers.starts[group : group + 2])],
            offsets[text_starts[group] : text_starts[group + 1] + 1],
            text,
        )
        for group in interruptible(range(groups))
    ]
    means = []
    sds = []
    for levels, own in zip(each, estimates, strict=True):
        totals = levels.sums(weights)
        means.append(levels.groups.means(totals, own))
        sds.append(np.sqrt(levels.groups.means(totals, (own - levels.groups.spread(means[-1])) ** 2)))
    table = {
        "term": [own.term for own in labels] * groups,
        "mean": np.ravel(means, order="F"),
        "sd": np.ravel(sds, order="F"),
        "levels": Lists(np.tile(widths, groups), Lists(text_counts.T.ravel(), texts)),
        "estimates": Lists(counts.T.ravel(), numbers),
    }
    has_fit = ~of_numbers.any(np.isnan(numbers))
    return {name: Lists(np.full(groups, len(each)), table, has_fit), f"{name}_digest": np.array(digests)}


@dataclass(frozen=True)
class Absorbed:
    effects: Effects
    labels: list[EffectLabels]
    singletons: np.ndarray  # the rows that each group lost
    separated: np.ndarray

    @classmethod
    def of(
        cls, terms: list[str], factors: list[list[Factor]], groups: Segments, side: np.ndarray | None
    ) -> tuple[Self, np.ndarray]:
        """Also the rows that are not fitted perfectly, in the order that the effects need."""
        all_keys, labels = zip(*map(keys_of, terms, factors), strict=True)
        each = [Levels.of(keys, groups) for keys in all_keys]
        dropped = perfectly_fitted(each, side)
        lost = groups.counts(dropped.singletons), groups.counts(dropped.separated)
        kept = None
        if any(map(np.any, lost)):
            kept = np.flatnonzero(~dropped.singletons & ~dropped.separated)
            groups = Segments(groups.sizes - sum(lost))
            each = [Levels.of(keys[kept], groups) for keys in all_keys]
        most = int(np.argmax(list(map(len, each))))
        order = each[most].order()
        effects = Effects([levels.in_order(order) for levels in each], most, groups)
        return cls(effects, list(labels), *lost), order if kept is None else kept[order]

    def __getitem__(self, groups: np.ndarray) -> Self:
        if len(self.singletons[groups]) == len(self.singletons):
            return self
        return replace(
            self, effects=self.effects[groups], singletons=self.singletons[groups], separated=self.separated[groups]
        )

    def header(self) -> Fields:
        return {"n_singletons": self.singletons, "n_separated": self.separated}

    def fields(self, estimates: Sequence[np.ndarray], weights: np.ndarray) -> Fields:
        return effect_fields(self.labels, self.effects.each, estimates, weights)
