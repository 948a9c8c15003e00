import re
from pathlib import Path

import pytest

from duckstat.display.columns import is_model
from duckstat.modelling.kinds import all_kinds
from tests.r import load_data, r
from tests.support import assert_close, one


def figures_of(summary, term):
    [line] = (each for each in summary.splitlines() if each.startswith(f"{term} "))
    return [float(cell.replace(",", "")) for cell in line.removeprefix(term).split()]


def test_it_shows_rows_terms_ratios_and_measures(con):
    load_data(con, "lung")
    summary = one(con, "model_summary(cox(time, status = 2, t, 'age + wt_loss'))")
    assert summary.startswith("Cox regression\nFormula: age + wt_loss\n214 rows used, 14 dropped for a missing value\n")
    assert re.search(
        r"^term +estimate +std_error +statistic +p_value +hazard_ratio +ci_low +ci_high$", summary, re.MULTILINE
    )
    model = "s <- summary(coxph(Surv(time, status) ~ age + wt_loss, d))"
    *age, concordance = r("lung", f"{model}; c(coef(s)[1, c(1, 3:5)], s$conf.int[1, c(1, 3, 4)], s$concordance[1])")
    assert_close(figures_of(summary, "age"), age, rel=1e-3)
    assert f"concordance {concordance:.4g}" in summary


@pytest.mark.parametrize(
    ("fit", "shown"),
    [
        (
            "logistic(status = 2, t, formula := 'factor(ph_ecog)')",
            "Separated, so without a finite estimate: ph_ecog=3.",
        ),
        ("logistic(status = 2, t, formula := 'factor(ph_ecog, 3) + age')", "reference level ph_ecog=3 seems to be"),
        (
            "cox(time, status = 2 AND ph_ecog > 0, t, 'factor(ph_ecog) * age')",
            "reference level ph_ecog=0 seems to be",
        ),
        ("cox(time, true, {early: -time})", "The predictors separate the outcomes"),
        ("ols(time, {x: 0}, intercept := false)", "every term is 0"),
        ("glm(time, {x: 0}, formula := '0 + x')", "every term is 0"),
        ("glm(time, struct_pack(age), 'gamma') FILTER (rowid < 2)", "no more rows than terms"),
        (
            "logistic(age + 9 * sex > 75 OR age + 9 * sex = 75 AND time > 200, t, formula := 'age + factor(sex)')",
            "Merge rare levels, or leave",
        ),
        ("cox(time, false, struct_pack(age))", "There are no events"),
        ("ols(time, {age: NULL::INT})", "Each lacks a value that is needed"),
        ("ols(time, t, formula := 'factor(ph_ecog)', se := 'hc3')", "and so have no error: ph_ecog=3."),
        ("logistic(true, struct_pack(age))", "Nothing could be estimated"),
        ("logistic(status = 2, struct_pack(age))", "odds_ratio"),
        ("glm(time, struct_pack(age), 'negative_binomial')", "rate_ratio"),
        ("ols(time, struct_pack(age, months := 12 * age))", "and so left out: months."),
        ("ols(time, struct_pack(age), cluster := inst)", "allow for 18 clusters. With under 40"),
        ("ols(time, struct_pack(age), cluster := 1)", "need two clusters"),
        ("kmeans(struct_pack(age), 999)", "k is 999, but the distinct rows are only 42"),
        ("compact(ols(time, struct_pack(age)))", "only what predict needs"),
    ],
)
def test_it_says_what_could_not_be_estimated_and_why(con, fit, shown):
    load_data(con, "lung")
    assert shown in one(con, f"model_summary({fit})").replace("\n", " ")


@pytest.mark.parametrize("file", sorted(Path(__file__).parent.glob("stored_*.parquet")), ids=lambda path: path.stem)
def test_every_stored_model_has_one(con, file):
    stored = con.read_parquet(str(file))
    kinds = [
        name for name, type in zip(stored.columns, stored.types, strict=True) if name in all_kinds() and is_model(type)
    ]
    assert kinds
    for kind in kinds:
        assert "300 rows used" in one(con, f"model_summary({kind})", f"'{file}'") or kind == "compact"
