import duckdb
import pytest

from tests.r import load_data, r
from tests.support import assert_close, load, one


def figures(test, names="statistic df p_value"):
    return [test[name] for name in names.split()]


def in_r(name, test, more=""):
    return r(name, f"t <- {test}; c(t$statistic, t$parameter, t$p.value{more})")


@pytest.mark.parametrize("correction", [True, False])
@pytest.mark.parametrize(("a", "b"), [("{}A2 > 4", "{}A3 > 4"), ("{}A2", "{}A3")])
def test_mcnemar_agrees_with_r(con, a, b, correction):
    load_data(con, "personality")
    expected = in_r("personality", f"mcnemar.test({a.format('d$')}, {b.format('d$')}, {str(correction).upper()})")
    con.execute(f"CREATE VIEW pairs AS SELECT {a.format('')} AS a, {b.format('')} AS b FROM t")
    assert_close(figures(one(con, f"mcnemar(a, b, {correction})", "pairs")), expected, rel=1e-9)
    counted = one(con, f"mcnemar(a, b, {correction}, n)", "(SELECT a, b, count(*) AS n FROM pairs GROUP BY ALL)")
    assert_close(figures(counted), expected, rel=1e-9)


def test_mcnemar_of_labels_that_only_one_side_has(con):
    load(con, a=["no"] * 9, b=["no"] * 3 + ["yes"] * 6)
    assert_close(one(con, "mcnemar(a, b)"), {"statistic": (6 - 1) ** 2 / 6, "df": 1, "n": 9})
    assert one(con, "mcnemar(a, a).p_value") is None
    with pytest.raises(duckdb.InvalidInputException, match="b has the label 'NO', but a spells it 'no'"):
        one(con, "mcnemar(a, upper(b))")
    with pytest.raises(duckdb.BinderException, match="must be of the type of a"):
        one(con, "mcnemar(a, b = 'yes')")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("", ""), (", false, 'greater', 0.9", ", alternative = 'greater', correct = FALSE, conf.level = 0.9")],
)
def test_mantel_haenszel_agrees_with_r(con, ours, theirs):
    load_data(con, "churn")
    test = f"mantelhaen.test(d$voice_mail_plan, d$churn, d$state{theirs})"
    found = one(con, f"mantel_haenszel(voice_mail_plan, churn, state{ours})")
    expected = in_r("churn", test, ", t$estimate, t$conf.int")
    assert_close(figures(found, "statistic df p_value estimate ci_low ci_high"), expected, rel=1e-9)
    counts = "(SELECT voice_mail_plan AS a, churn AS b, state, count(*) AS n FROM t GROUP BY ALL)"
    assert_close(one(con, f"mantel_haenszel(a, b, state{ours}, weight := n)", counts), found)


def test_mantel_haenszel_of_a_larger_table_agrees_with_r(con):
    load_data(con, "survey")
    expected = in_r("survey", "mantelhaen.test(d$Smoke, d$Fold, d$Sex)")
    assert_close(figures(one(con, "mantel_haenszel(Smoke, Fold, Sex)")), expected, rel=1e-9)
    with pytest.raises(duckdb.InvalidInputException, match="must be 'two-sided' for a table of 4 × 3"):
        one(con, "mantel_haenszel(Smoke, Fold, Sex, alternative := 'less')")


def test_friedman_agrees_with_r_on_ties_and_gaps(con):
    load_data(con, "personality")
    con.execute("CREATE VIEW answers AS UNPIVOT (SELECT rowid AS person, C1, C2, C3 FROM t) ON C1, C2, C3")
    expected = in_r("personality", "friedman.test(as.matrix(d[c('C1', 'C2', 'C3')]))")
    found, complete = one(con, "friedman(value, name, person)", "answers"), one(con, "count(C1 + C2 + C3)")
    assert_close(figures(found), expected, rel=1e-9)
    assert_close(found, {"n": 3 * complete, "effect_size": expected[0] / complete / 2})
    assert one(con, "friedman(1, name, person).p_value", "answers") is None
    assert one(con, "(friedman(value, name, person) FILTER (false)).n", "answers") == 0
    with pytest.raises(duckdb.InvalidInputException, match="block 0 has treatment 'C1' in two rows"):
        one(con, "friedman(value, name, person // 2)", "answers")
