import duckdb
import pytest

from tests.calls import LEARNERS
from tests.learning import predicted, tables
from tests.support import one

REFUSAL = "the predictor {} equals y in every row"


@pytest.mark.parametrize("name", sorted(LEARNERS))
def test_the_whole_row_is_refused(con, name):
    tables(con)
    with pytest.raises(duckdb.InvalidInputException, match=f"{name}: {REFUSAL.format('yes')}"):
        one(con, f"{name}(yes, t)")


@pytest.mark.parametrize(
    ("fit", "copy"),
    [
        ("knn(y, {})", "y"),
        ("knn(kind, {})", "kind"),
        ("knn(kind::ENUM('top', 'mid', 'low'), {})", "kind"),
        ("knn(yes::INT, {})", "yes"),
        ("knn(yes::VARCHAR, {})", "yes"),
        ("knn(yes, {})", "yes::INT"),
        ("knn(yes, {})", "yes::VARCHAR"),
        ("knn(b::INT::VARCHAR, {})", "b"),
        ("multinomial(b, {})", "b"),
    ],
)
def test_a_copy_is_found_through_a_cast(con, fit, copy):
    tables(con)
    with pytest.raises(duckdb.InvalidInputException, match=REFUSAL.format("copy")):
        con.execute(f"SELECT {fit.format(f'{{c: c, copy: {copy}}}')} FROM t GROUP BY w")


def test_the_advice_gives_the_model_of_the_other_columns(con):
    tables(con)
    source = "(SELECT a, b, yes FROM t)"
    advised = one(con, "decision_tree(yes, struct_pack(*COLUMNS(* EXCLUDE (yes))))", source)
    assert advised == one(con, "decision_tree(yes, struct_pack(a, b))")
    expected = predicted(con, "decision_tree(yes, struct_pack(a, b))")
    assert predicted(con, "decision_tree(yes, t, formula := 'a + b')") == expected
    assert predicted(con, "decision_tree(yes, struct_pack(a, yes, b), formula := '.')") == expected
    with pytest.raises(duckdb.InvalidInputException, match=f"{REFUSAL.format('yes')}.* out of the formula"):
        one(con, "decision_tree(yes, t, formula := 'a + yes')")


@pytest.mark.parametrize(
    "x", ["{copy: yes}", "{c: c, copy: yes OR rowid < 9}", "{c: c, copy: if(rowid > 0, yes, NULL)}"]
)
def test_a_predictor_that_is_alone_or_differs_in_a_row_is_taken(con, x):
    tables(con)
    assert one(con, f"decision_tree(yes, {x}).note") is None


def test_a_group_in_which_it_may_be_chance_gets_a_note_and_does_not_fail_the_rest(con):
    tables(con)
    con.execute("SET threads = 1")
    notes = "SELECT decision_tree(yes, {c: c, copy: if(w = 1, yes, b > 0)}, 2).note FROM t GROUP BY w ORDER BY w"
    [(first,), *others] = con.execute(notes).fetchall()
    assert first.startswith("The predictor copy equals y")
    assert others == [(None,), (None,)]
    assert one(con, "knn(i, {a: i, b: 1}).note", "range(3) r(i)").startswith("The predictor a equals y")
