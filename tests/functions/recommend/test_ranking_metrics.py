import duckdb
import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from tests.support import assert_close, each, load, one


def test_agree_with_sets_and_scikit_learn(con):
    random = np.random.default_rng(0)
    relevant = [random.integers(0, 12, random.integers(1, 8)).tolist() for _ in range(60)]
    ranked, ks = [random.permutation(12).tolist() for _ in relevant], random.integers(1, 15, 60)
    load(con, relevant=relevant, ranked=ranked, k=ks)
    expected = []
    for wanted, given, k in zip(relevant, ranked, ks, strict=True):
        hits = len(set(wanted) & set(given[:k]))
        gain = ndcg_score([np.isin(given, wanted)], [-np.arange(12)], k=k)
        expected.append([hits / k, hits / len(set(wanted)), gain])
    for given in ("ranked", "ranked::TINYINT[]", "ranked::DOUBLE[]", "[{item: it, score: 0} FOR it IN ranked]"):
        calls = ", ".join(f"{name}(relevant, {given}, k)" for name in ("precision_at_k", "recall_at_k", "ndcg"))
        assert_close(each(con, f"[{calls}]"), expected)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("['a'], ['a', 'a'], 2", [0.5, 1.0, 1.0]),
        ("['a', NULL], [NULL, 'b', 'a'], 3", [1 / 3, 1.0, 0.5]),
        ("['a'], [], 2", [0.0, 0.0, 0.0]),
        ("[], ['a'], 2", [0.0, None, None]),
        ("NULL, ['a'], 2", [None] * 3),
        ("['a'], NULL::VARCHAR[], 2", [None] * 3),
        ("['a'], ['a'], NULL", [None] * 3),
        ("[9007199254740993], [9007199254740992::HUGEINT], 1", [0.0] * 3),
        ("['a'::ENUM('b', 'a')], ['a'], 1", [1.0] * 3),
    ],
)
def test_repeats_gaps_and_types(con, arguments, expected):
    assert_close(one(con, f"[precision_at_k({arguments}), recall_at_k({arguments}), ndcg({arguments})]", ""), expected)


@pytest.mark.parametrize("arguments", ["[1], ['1'], 1", "[1], [{id: 1}], 1", "1, [1], 1", "[1], [1], 0"])
def test_a_wrong_argument_is_refused(con, arguments):
    with pytest.raises(duckdb.BinderException, match="but must"):
        one(con, f"ndcg({arguments})", "")
