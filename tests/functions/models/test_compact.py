import duckdb
import pytest

from tests.r import load_data
from tests.support import assert_close, one


@pytest.mark.parametrize(
    "fit",
    [
        "ols(time, struct_pack(karno, celltype), intercept := false)",
        "lasso(time, t, formula := 'ln(karno) * factor(prior)')",
        "logistic(time > 300, struct_pack(karno, celltype))",
        "glm(time, t, 'gamma', formula := 'poly(karno, 2)')",
        "cox(time, status, struct_pack(karno, celltype))",
    ],
)
def test_it_predicts_what_the_whole_model_does(con, tmp_path, fit):
    load_data(con, "veteran")
    con.execute(
        f"COPY (SELECT trt, {fit} AS model, compact(model) AS small FROM t GROUP BY trt) TO '{tmp_path}/m.parquet'"
    )
    joined = f"t LEFT JOIN '{tmp_path}/m.parquet' AS m ON t.trt = m.trt AND age > 40"
    found, expected = one(con, "(list(predict(small, t)), list(predict(model, t)))", joined)
    assert 0 < expected.count(None) < 20
    assert_close(found, expected, rel=1e-9)


def test_only_a_regression_can_be_made_compact(con):
    with pytest.raises(duckdb.InvalidInputException, match="model is from kmeans, but must be from"):
        one(con, "compact(kmeans(struct_pack(x), 1))", x=[1])
