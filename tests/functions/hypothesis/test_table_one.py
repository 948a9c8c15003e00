import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import duckstat
from duckstat.cli import main
from tests.r import data, load_data
from tests.support import assert_close, field, load, one


def by_term(rows):
    return {(row["term"], row["level"]): row for row in rows}


def test_numbers_by_their_mean_or_their_median(con):
    load_data(con, "lung")
    rows = by_term(one(con, "table_one(struct_pack(age, wt_loss), sex)"))
    men, women = (data("lung").query(f"sex == {sex}") for sex in (1, 2))
    assert rows["n", ""]["summary"] == {"1": "138", "2": "90"}
    expected = {
        "summary": {"1": f"{men.age.mean():.2f} ({men.age.std():.2f})"},
        "std_difference": abs(men.age.mean() - women.age.mean()) / np.sqrt((men.age.var() + women.age.var()) / 2),
        "test": "Welch t",
        "p_value": stats.ttest_ind(men.age, women.age, equal_var=False).pvalue,
    }
    assert_close(rows["age", "mean (sd)"], expected)
    expected = {
        "summary": {"2": "{:.1f} [{:.1f}, {:.1f}]".format(*women.wt_loss.quantile([0.5, 0.25, 0.75]))},
        "n_missing": 14,
        "p_value": stats.kruskal(men.wt_loss, women.wt_loss, nan_policy="omit").pvalue,
    }
    assert_close(rows["wt_loss", "median [q1, q3]"], expected)
    assert rows["wt_loss", "(missing)"]["summary"] == {"1": "10 (7.2%)", "2": "4 (4.4%)"}


def test_labels_as_yang_and_dalton(con):
    load_data(con, "survey")
    counts = pd.crosstab(data("survey").Sex, data("survey").Smoke)
    a, b = (counts.to_numpy() / counts.to_numpy().sum(axis=1, keepdims=True))[:, 1:]
    covariance = (np.diag(a) - np.outer(a, a) + np.diag(b) - np.outer(b, b)) / 2
    expected = {
        "summary": {"Female": "99 (83.9%)", "Male": "89 (76.1%)"},
        "std_difference": np.sqrt((a - b) @ np.linalg.solve(covariance, a - b)),
        "p_value": stats.chi2_contingency(counts).pvalue,
    }
    assert_close(by_term(one(con, "table_one(struct_pack(Smoke), Sex)"))["Smoke", "Never"], expected)


def test_a_small_table_of_yes_and_no_gets_fishers_test(con):
    load(con, g=list("aaaaabbbbb"), x=[1, 1, 1, 1, 0, 0, 0, 0, 0, 0])
    _, number, flag = one(con, "table_one({x: x, yes: x = 1}, g)")
    expected = {"summary": {"a": "4 (80.0%)"}, "test": "Fisher", "p_value": stats.fisher_exact([[4, 1], [0, 5]]).pvalue}
    assert_close(number, expected | {"level": "1"})
    assert_close(flag, expected | {"level": "true"})


def test_three_groups_of_which_one_lacks_a_column(con):
    load(con, g=list("aaabbbccc"), x=[1, 2, 4, None, None, None, 3, 5, 6], y=[1, 2, 4, 2, 3, 5, 3, 5, 6])
    rows = by_term(one(con, "table_one({x: x, y: y}, g)"))
    assert rows["x", "mean (sd)"]["summary"] == {"a": "2.33 (1.53)", "b": "–", "c": "4.67 (1.53)"}
    assert_close(
        rows["y", "mean (sd)"]["p_value"], stats.f_oneway([1, 2, 4], [2, 3, 5], [3, 5, 6], equal_var=False).pvalue
    )


def test_without_groups_with_dates_and_with_many_levels(con):
    rows = one(con, "table_one({day: DATE '2024-01-01' + i::INT, k: 'k' || least(i, 40)})", "range(101) t(i)")
    assert list(rows[0]) == ["term", "level", "summary", "n_missing"]
    assert rows[1]["summary"] == {"all": "2024-02-20 [2024-01-26, 2024-03-16]"}
    assert field(rows, "level")[2::10] == ["k40", "(31 others)"]


def test_each_group_gets_a_column_in_text_markdown_and_html(con, capfd):
    query = "SELECT table_one({k: ['<a>', 'b'][1 + i % 2]}, ['x|', 'y'][1 + i // 10]) FROM range(20) t(i)"
    shown = duckstat.show(con.sql(query))
    assert [line.split() for line in capfd.readouterr().out.splitlines()][3:] == [
        ["k", "<a>", "5", "(50.0%)", "5", "(50.0%)", "0.000", "chi-square", "1.000"],
        ["b", "5", "(50.0%)", "5", "(50.0%)"],
    ]
    assert ">&lt;a&gt;</td>" in shown._repr_html_()
    main(["--format", "markdown", "-c", query])
    assert capfd.readouterr().out.startswith("| term | level | x\\| | y | std_difference | test | p_value |\n")


def test_a_level_named_like_the_row_of_gaps_keeps_its_own_row(con):
    load(con, k=["(missing)", "(missing)", "(missing)", "x", None])
    rows = one(con, "table_one({k: k})")[1:]
    assert [(row["level"], row["summary"]["all"]) for row in rows] == [
        ("(missing)", "3 (75.0%)"), ("x", "1 (25.0%)"), ("(missing)", "1 (20.0%)"),
    ]  # fmt: skip


def test_the_labels_that_each_row_repeats_count_against_the_memory_limit(con):
    """100 labels of 20 kB in each of 45 rows are 90 MB."""
    columns = ", ".join(f"c{place}: (i % 11)::VARCHAR" for place in range(4))
    call = f"len(table_one({{{columns}}}, repeat('x', 20_000) || i % 100))"
    assert one(con, call, "range(100) t(i)") == 45
    con.execute("SET memory_limit = '80MB'")
    with pytest.raises(duckdb.OutOfMemoryException, match="does not fit in memory_limit"):
        one(con, call, "range(100) t(i)")
