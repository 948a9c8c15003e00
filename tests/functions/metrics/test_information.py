import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from tests.support import assert_close, load, load_groups, one


def test_impurity_and_gain(con):
    random = np.random.default_rng(0)
    label = random.integers(0, 4, 300)
    feature = label // 2 + random.integers(0, 3, 300)
    load(con, label=label, feature=feature)
    assert_close(one(con, "gini_impurity(label)"), np.mean(label[:, None] != label))
    assert_close(one(con, "information_gain(label, feature)"), metrics.mutual_info_score(label, feature) / np.log(2))


def test_divergences_agree_with_scipy(con):
    p, q = [0, 3, 5, 2], [0.1, 0.2, 0.3, 0.4]
    divergence = stats.entropy(p, q, base=2)
    assert_close(
        one(con, "[kl_divergence(p, q), cross_entropy(p, q)]", p=p, q=q),
        [divergence, divergence + stats.entropy(p, base=2)],
    )
    assert one(con, "kl_divergence(q, p)") == np.inf


def index(b, c):
    return np.sum((np.array(c) - b) * np.log(np.array(c) / b))


def test_psi_over_the_baselines_deciles(con):
    random = np.random.default_rng(0)
    before, after = random.normal(size=1000), random.normal(0.3, 1.2, 700)
    load_groups(con, before, after)
    edges = np.r_[-np.inf, np.quantile(before, np.arange(1, 10) / 10), np.inf]
    assert_close(one(con, "psi(x, g)"), index(*(np.histogram(x, edges)[0] / len(x) for x in (before, after))))


def test_psi_sees_drift_in_a_column_that_is_nearly_constant(con):
    for common, rare in ((0, 1), (1, 0)):
        load_groups(con, [common] * 97 + [rare] * 3, [common] * 60 + [rare] * 40)
        assert_close(one(con, "psi(x, g)"), index([0.97, 0.03], [0.6, 0.4]))


@pytest.mark.parametrize("type", ["VARCHAR", "ENUM('c', 'b', 'a')"])
def test_psi_of_labels_has_a_bin_for_each(con, type):
    load_groups(con, list("aaab"), list("abbbc"))
    assert_close(one(con, f"psi(x::{type}, g)"), index([0.75, 0.25, 0.0001], [0.2, 0.6, 0.2]))
