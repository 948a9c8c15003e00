import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats.anova import anova_lm

from tests.r import load_data, r
from tests.support import assert_close, field, load, one, table_of


@pytest.fixture
def frame(con):
    random = np.random.default_rng(0)
    a, b, c = (random.choice(k, 400, p=random.dirichlet([9] * k)) for k in (2, 3, 4))
    u, v, *noise = random.normal(size=(5, 400))
    columns = {"a": a, "b": b, "c": c, "u": u * 1e4 + 1e6, "v": v / 1e3}
    columns |= {"y": a + b * c / 4 + u + noise[0], "y2": c / 5 + noise[0] + noise[1], "y3": v + noise[2]}
    load(con, **columns)
    return pd.DataFrame(columns).assign(u=u, v=v)


def assert_same_table(found, expected):
    expected = expected.rename(lambda term: re.sub(r"C\((\w), Sum\)", r"\1", term).lower()).drop(
        "intercept", errors="ignore"
    )
    assert sorted(field(found, "term")) == sorted(expected.index)
    for row in found:
        theirs = expected.loc[row["term"]]
        assert_close(
            row, {"ss": theirs.sum_sq, "df": theirs.df, "statistic": theirs.F, "p_value": theirs["PR(>F)"]}, 1e-9
        )


@pytest.mark.parametrize("ss_type", [1, 2, 3])
@pytest.mark.parametrize("interactions", [True, False])
def test_anova_nway_agrees_with_statsmodels(con, frame, ss_type, interactions):
    if ss_type == 1 and interactions:  # patsy would put a:b before c
        formula, factors = "y ~ C(a, Sum) * C(b, Sum) + u + v", "a, b"
    else:
        formula, factors = (
            f"y ~ {(' * ' if interactions else ' + ').join(f'C({f}, Sum)' for f in 'abc')} + u + v",
            "a, b, c",
        )
    found = one(con, f"anova_nway(y, struct_pack({factors}), struct_pack(u, v), {ss_type}, {interactions})")
    assert_same_table(found, anova_lm(ols(formula, frame).fit(), typ=ss_type))
    assert found[-1]["term"] == "residual"


def test_sums_of_squares_do_not_depend_on_the_coding(con):
    load(con, y=[3, 4, 5, 4, 8, 9, 6, 7, 15, 13, 14], a=list("xxxxxxyyyyy"), b=list("uuuuvvuuvvv"))
    found = [one(con, f"anova_nway(y, struct_pack(a, b), ss_type := {type})[1].ss") for type in (1, 2, 3)]
    assert_close(found, [82.5, 38.949122807, 40.421052632])


@pytest.mark.parametrize("ss_type", [1, 2, 3])
def test_an_empty_cell_costs_the_interaction_a_degree_of_freedom(con, frame, ss_type):
    found = one(con, f"anova_nway(y, struct_pack(a, b), ss_type := {ss_type}) FILTER (a + b < 3)")
    kept = frame[frame.a + frame.b < 3]
    assert field(found, "df") == [1, 2, 1, len(kept) - 5]
    additive, full = (ols(formula, kept).fit().ssr for formula in ("y ~ C(a) + C(b)", "y ~ C(a * 3 + b)"))
    assert_close(field(found, "ss")[2:], [additive - full, full])
    if ss_type == 3:  # a is compared over the levels of b that both its levels have
        cells = kept[kept.b < 2].groupby(["a", "b"]).y
        assert_close(found[0]["ss"], (cells.mean() @ [-1, -1, 1, 1]) ** 2 / (1 / cells.size()).sum())


def test_ancova(con, frame):
    found = one(con, "ancova(y, b, struct_pack(u, v))")
    assert field(found, "term") == ["grp", "u", "v", "residual"]
    assert_same_table(found, anova_lm(ols("y ~ C(b) + u + v", frame).fit(), typ=2).rename({"C(b)": "grp"}))


@pytest.mark.parametrize(
    ("group", "covariate", "rows"), [("a", "", 400), ("c", "", 400), ("b", "u", 400), ("b", "", 7)]
)
def test_manova_agrees_with_statsmodels(con, frame, group, covariate, rows):
    model = MANOVA.from_formula(f"y + y2 + y3 ~ C({group}) + {covariate or 1}", frame[:rows])
    covariates = f"struct_pack({covariate})" if covariate else "NULL"
    found = one(con, f"manova(struct_pack(y, y2, y3), {group}, {covariates}) FILTER (rowid < {rows})")
    assert field(found, "method") == ["wilks", "pillai", "hotelling", "roy"]
    names, table = ("estimate", "df", "df_resid", "statistic", "p_value"), model.mv_test()[f"C({group})"]["stat"]
    assert_close(found, [dict(zip(names, row, strict=True)) for row in table.to_numpy(float)], rel=1e-9)


def test_too_many_levels_are_refused(con):
    with pytest.raises(duckdb.InvalidInputException, match="the limit is 2,000"):
        one(con, "anova_nway(i, struct_pack(id := i, b := i % 2))", "range(5000) t(i)")


@pytest.mark.parametrize(
    ("data", "outcome", "formula", "ss_type", "table"),
    [
        ("npk", "yield", "factor(block) + factor(N) * factor(P) * factor(K)", 1, "anova(m)[, c(2, 1)]"),
        ("mtcars", "mpg", "wt * factor(cyl) + poly(hp, 2)", 1, "anova(m)[, c(2, 1)]"),
        ("mtcars", "mpg", "wt * factor(cyl) + poly(hp, 2)", 2, "Anova(m)[, 1:2]"),
        ("mtcars", "mpg", "wt * factor(cyl) + factor(am)", 3, "Anova(m, type = 3)[-1, 1:2]"),
    ],
)
def test_a_formula_agrees_with_r(con, data, outcome, formula, ss_type, table):
    load_data(con, data)
    found = [
        row for row in one(con, f"anova_nway({outcome}, t, ss_type := {ss_type}, formula := '{formula}')") if row["df"]
    ]
    model = f"options(contrasts = c('contr.sum', 'contr.poly')); m <- lm({outcome} ~ {formula}, d)"
    assert_close(table_of(found, "ss df"), r(data, f"{model}; {table}", 2), rel=1e-8)


@pytest.fixture
def groups(con):
    """A table of groups that differ in their rows and levels. Those numbered below 0 cannot be fitted."""
    random = np.random.default_rng(1)
    frames = []
    for g in range(-3, 16):
        cells = np.indices((2 + g % 2, 2 + g % 5)).reshape(2, -1)
        a, b = np.repeat(cells, random.integers(3, 7, cells.shape[1]), axis=1)
        u, y, z = random.normal(size=(3, len(a)))
        frames.append(pd.DataFrame({"g": g, "a": a + g, "b": b * (g + 4), "u": u + g, "y": y + a + b * u, "z": z + y}))
    frames[0].loc[0, "y"] = np.inf
    frames[1]["y"] = np.nan
    frames[2]["u"] *= 1e200
    load(con, **pd.concat(frames).to_dict("list"))
    return frames[3:]


def for_each_group(con, call, where="true"):
    found = one(con, "list(found ORDER BY g)", f"(SELECT g, {call} AS found FROM t WHERE {where} GROUP BY g)")
    assert found[:3] == [None] * 3
    return found[3:]


@pytest.mark.parametrize("ss_type", [1, 2, 3])
@pytest.mark.parametrize(
    ("arguments", "formula"),
    [
        ("struct_pack(a, b), struct_pack(u)", "y ~ C(a, Sum) * C(b, Sum) + u"),
        ("t, formula := 'factor(a) + factor(b) * u'", "y ~ C(a, Sum) + C(b, Sum) * u"),
    ],
)
def test_groups_of_differing_shapes_agree_with_statsmodels(con, groups, ss_type, arguments, formula):
    tables = for_each_group(con, f"anova_nway(y, {arguments}, ss_type := {ss_type})")
    for found, group in zip(tables, groups, strict=True):
        fit = ols(formula, group).fit()
        renamed = [row | {"term": re.sub(r"factor\((\w)\)", r"\1", row["term"])} for row in found]
        assert_same_table(renamed, anova_lm(fit, typ=ss_type))


def test_groups_with_differing_empty_cells(con, groups):
    tables = for_each_group(con, "anova_nway(y, struct_pack(a, b), struct_pack(u))", "g < 0 OR (a + 2 * b) % 5 > 0")
    for found, group in zip(tables, groups, strict=True):
        kept = group[(group.a + 2 * group.b) % 5 > 0]
        additive = ols("y ~ C(a) + C(b) + u", kept).fit()
        full = ols("y ~ C(a * 1000 + b) + u", kept).fit()
        assert_close(found[2], {"df": additive.df_resid - full.df_resid, "ss": additive.ssr - full.ssr}, abs=1e-10)
        assert_close(found[-1], {"df": full.df_resid, "ss": full.ssr})


def test_ancova_and_manova_of_groups_of_differing_shapes(con, groups):
    tables = for_each_group(con, "ancova(y, b, struct_pack(u))")
    tests = for_each_group(con, "manova(struct_pack(y, z), b, struct_pack(u))")
    for table, found, group in zip(tables, tests, groups, strict=True):
        assert_same_table(table, anova_lm(ols("y ~ C(b) + u", group).fit(), typ=2).rename({"C(b)": "grp"}))
        expected = MANOVA.from_formula("y + z ~ C(b) + u", group).mv_test()["C(b)"]["stat"].to_numpy(float)
        assert_close(table_of(found, "estimate df df_resid statistic p_value"), expected, rel=1e-9)


@pytest.mark.parametrize("gap", [1e-6, 1e-9, 1e-11])
def test_nearly_collinear_covariates_leave_type_3_its_degrees_of_freedom(con, frame, gap):
    covariates = f"struct_pack(v, near := v + {gap} * (u - 1e6) / 1e7)"
    found = one(con, f"anova_nway(y, struct_pack(a, b), {covariates}, 3)")
    expected = anova_lm(ols("y ~ C(a, Sum) * C(b, Sum) + u + v", frame).fit(), typ=3)
    assert_close(table_of(found[:3], "df ss"), expected[["df", "sum_sq"]].to_numpy()[1:4], rel=1e-3)
