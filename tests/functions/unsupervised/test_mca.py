import duckdb
import numpy as np
import pytest

from tests.r import data, load_data, r
from tests.support import assert_close, each, field, one

NAMES = ["Sex", "W_Hnd", "Fold", "Clap", "Smoke"]
FIT = f"mca(struct_pack({', '.join(NAMES)}), 3)"


def test_agrees_with_correspondence_analysis_of_the_indicator_matrix_in_r(con):
    load_data(con, "survey")
    code = f"x <- na.omit(d[c{tuple(NAMES)}]); z <- do.call(cbind, lapply(x, nnet::class.ind)); f <- corresp(z, 9)"
    singular_values = r("survey", f"{code}; f$cor")
    levels, rows = (r("survey", f"{code}; f${side}[, 1:3]", 3) * singular_values[:3] for side in ("cscore", "rscore"))
    model, is_complete = one(con, FIT), data("survey")[NAMES].notna().all(axis=1)
    eigenvalues = singular_values**2
    assert_close(model, {"eigenvalues": eigenvalues, "explained_ratio": eigenvalues / eigenvalues.sum()})
    assert (model["n"], model["n_missing"]) == (sum(is_complete), sum(~is_complete))
    coordinates = np.array(field(model["levels"], "coordinates"))
    signs = np.sign(coordinates[0] / levels[0])
    assert_close(coordinates, levels * signs, abs=1e-9)
    found = each(con, f"mca_apply(t, (SELECT {FIT} FROM t))")
    assert [row is not None for row in found] == is_complete.tolist()
    assert_close([row for row in found if row], rows * signs, abs=1e-9)


def test_any_label_type_applies_and_an_unseen_level_is_null(con):
    con.execute(
        "CREATE TABLE t AS SELECT i % 3 AS a, i % 4 > 1 AS b, DATE '2024-01-01' + i::INT // 7 AS c FROM range(20) r(i)"
    )
    as_text = "{a: a::VARCHAR, b: b::VARCHAR, c: c::VARCHAR}"
    expected = each(con, f"mca_apply({as_text}, (SELECT mca({as_text}) FROM t))")
    assert_close(each(con, "mca_apply(t, (SELECT mca(t) FROM t))"), expected)
    assert one(con, "mca_apply({a: 7, b: true, c: DATE '2024-01-01'}, mca(t))") is None


def test_it_gives_only_the_dimensions_that_there_are(con):
    model = one(con, "mca(t, 5)", a=list("xxyy"), b=list("ppqq"))
    assert_close(model["eigenvalues"], [1.0, 0.0])
    assert_close(field(model["levels"], "coordinates"), [[1.0], [-1.0], [1.0], [-1.0]])
    assert one(con, "mca(t).note", a=["x", "x"]) == "No column varies."


def test_an_id_is_refused_by_name(con):
    with pytest.raises(duckdb.InvalidInputException, match=r"the limit is 2,000\. id has 3,000"):
        one(con, "mca({side: i % 2, id: i})", "range(3000) t(i)")
