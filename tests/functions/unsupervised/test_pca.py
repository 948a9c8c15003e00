import numpy as np
import pytest
from sklearn.decomposition import PCA

from tests.support import assert_close, each, load_predictors, one


@pytest.mark.parametrize("standardize", [False, True])
def test_pca_agrees_with_scikit_learn(con, standardize):
    x = load_predictors(con)[1][:, [0, 3, 4]]
    x = x / x.std(axis=0, ddof=1) if standardize else x
    model, call = PCA(svd_solver="full").fit(x), f"pca(struct_pack(a, b, c), {standardize})"
    assert_close(
        one(con, call),
        {"eigenvalues": model.explained_variance_, "explained_ratio": model.explained_variance_ratio_},
        1e-8,
    )
    assert_close(one(con, f"{call}.components"), model.components_, abs=1e-10)
    assert_close(each(con, f"pca_apply(struct_pack(c, b, a), {call} OVER ())"), model.transform(x), abs=1e-9)


def test_a_constant_column_leaves_standardized_components_alone(con):
    _, x = load_predictors(con)
    expected = np.linalg.eigvalsh(np.corrcoef(x[:, [0, 3]].T))[::-1]
    found = one(con, "pca(struct_pack(a, constant := 0.1, b), standardize := true)")
    assert_close(found["eigenvalues"], [*expected, 0.0])
    assert_close(np.abs(found["components"]), [[0.5**0.5, 0.0, 0.5**0.5]] * 2 + [[0.0, 1.0, 0.0]], abs=1e-12)
