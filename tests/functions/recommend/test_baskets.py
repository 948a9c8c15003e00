from collections import Counter
from fractions import Fraction
from itertools import combinations

import duckdb
import numpy as np
import pytest

from duckstat.functions.recommend import itemsets
from tests.support import assert_close, field, load, one


def random_baskets(con, seed):
    """Loads them with repeats and gaps, and returns each as a sorted list."""
    random = np.random.default_rng(seed)
    rows = random.integers(5, 600)
    baskets, items = random.integers(0, rows // 4, rows).tolist(), [f"i{k % 11}" for k in random.zipf(1.4, rows)]
    load(con, basket=[*baskets, None, -1], item=[*items, "i1", None])
    return [sorted({item for own, item in zip(baskets, items, strict=True) if own == id}) for id in set(baskets)]


@pytest.mark.parametrize("seed", range(15))
def test_itemsets_and_rules_are_those_of_brute_force(con, monkeypatch, seed):
    monkeypatch.setattr(itemsets, "_OCCURRENCES_AT_ONCE", [7, 10**6][seed % 2])
    baskets, support, confidence, length = (
        random_baskets(con, seed),
        ["0.02", "0.1", "0.25"][seed % 3],
        "0.4",
        2 + seed % 4,
    )
    n = len(baskets)
    counts = Counter(own for basket in baskets for size in range(1, length + 1) for own in combinations(basket, size))
    counts = {own: count for own, count in counts.items() if Fraction(count, n) >= Fraction(support)}
    expected = [{"items": list(own), "support": count / n, "count": count} for own, count in counts.items()]
    expected.sort(key=lambda row: (-row["count"], len(row["items"]), row["items"]))
    assert one(con, f"frequent_itemsets(basket, item, {support}, {length})") == expected

    rules = []
    for own, count in counts.items():
        for last in own:
            rest = tuple(item for item in own if item != last)
            if rest and (share := Fraction(count, counts[rest])) >= Fraction(confidence):
                rules.append((-share * n / counts[last,], -share, -count, list(rest), last))
    expected = [
        {
            "antecedent": rest,
            "consequent": last,
            "support": -count / n,
            "confidence": float(-share),
            "lift": float(-lift),
        }
        for lift, share, count, rest, last in sorted(rules)
    ]
    assert_close(one(con, f"association_rules(basket, item, {support}, {confidence}, {length})"), expected)


def test_a_support_that_is_met_exactly_counts(con):
    for count in (7, 14, 28, 55):
        found = one(con, f"frequent_itemsets(i, i < {count}, {count / 100})", "range(100) t(i)")
        assert count in field(found, "count")


def test_no_rule_is_an_empty_list_and_no_row_is_null(con):
    assert one(con, "[association_rules(i, i), association_rules(i, i) FILTER (false)]", "range(9) t(i)") == [[], None]


@pytest.mark.parametrize(
    ("call", "items", "message"),
    [
        ("frequent_itemsets(0, i)", 1000, "frequent itemsets, which is the limit. Raise min_support"),
        ("association_rules(0, i, max_length := 1000)", 40, "Raise min_support, or lower max_length"),
        ("association_rules(0, i)", 150, "rules, which is the limit. Raise min_confidence"),
    ],
)
def test_too_many_results_say_what_to_raise(con, call, items, message):
    with pytest.raises(duckdb.InvalidInputException, match=message):
        one(con, call, f"range({items}) t(i)")
