import numpy as np
from scipy import stats
from sklearn import metrics

from tests.support import assert_close, load, one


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
