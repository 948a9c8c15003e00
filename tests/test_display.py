"""Results as people read them, in a terminal and in a notebook."""

import json
from html.parser import HTMLParser

import pytest
import statsmodels.api as sm
from rich.cells import cell_len

import duckstat
from duckstat.display.blocks import blocks_of
from duckstat.display.text import as_text
from tests.support import ROOT, run_python

PEOPLE = f"'{ROOT / 'examples' / 'rand_hie.parquet'}'"
MODEL = f"SELECT ols(visits, struct_pack(diseases)) FROM {PEOPLE}"


def text(con, query, room=80):
    shown = as_text(blocks_of(con.sql(query)), room)
    assert max(map(cell_len, shown.splitlines())) <= room
    return shown


def words_by_line(con, query, room=80):
    return [line.split() for line in text(con, query, room).splitlines()]


def html_rows(page):
    rows, tags, parser = [], set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: (tags.add(tag), rows.append([]) if tag in ("tr", "p") else None)
    parser.handle_data = lambda data: rows[-1].append(data)
    parser.feed(page)
    return rows, tags


def test_a_model_is_summarised_in_text_and_in_html(con, capsys):
    people = con.sql(f"FROM {PEOPLE}").df()
    slope = sm.OLS(people.visits, sm.add_constant(people.diseases)).fit().params["diseases"]
    rows, _ = html_rows(duckstat.show(con.sql(MODEL))._repr_html_())
    printed = capsys.readouterr().out
    assert printed.startswith("Linear regression\n20,190 rows used\n")
    for lines in (rows, [line.split() for line in printed.splitlines()]):
        assert ["diseases", f"{slope:.4g}"] in [line[:2] for line in lines]


def test_each_groups_model_follows_its_key(con):
    query = f"SELECT plan, ols(visits, struct_pack(diseases)) FROM {PEOPLE} GROUP BY plan ORDER BY plan"
    lines = [line for line in text(con, query).splitlines() if line in ("free", "shared", "Linear regression")]
    assert lines == ["free", "Linear regression", "shared", "Linear regression"]


def test_a_model_of_the_first_release_is_summarised_and_a_lookalike_is_not(con):
    stored = ROOT / "tests" / "functions" / "models" / "stored_models.parquet"
    assert "Linear regression" in text(con, f"SELECT ols FROM '{stored}' LIMIT 1", 110)
    assert text(con, "SELECT {kind: 'cat', version: 2}") == "{'kind': cat, 'version': 2}"


def test_a_wide_row_and_a_profile_turn_on_their_side(con):
    assert ["n", "20190"] in words_by_line(con, f"SELECT ttest(visits, plan) FROM {PEOPLE}")
    con.execute("CREATE TABLE t AS SELECT i AS x, 'a' AS y FROM range(3) t(i)")
    lines = words_by_line(con, "FROM profile('t')")
    assert (lines[0], lines[3], lines[6]) == (["x", "y"], ["n", "3", "3"], ["mean", "1"])


def test_a_wide_table_continues_below_with_its_first_column(con):
    lines = words_by_line(con, "SELECT i AS key, 5 AS aaa, 6 AS bbb FROM range(2) t(i)", 9)
    assert lines[::5] == [["key", "aaa"], ["key", "bbb"]]


@pytest.mark.parametrize("room", [20, 80])
def test_a_nested_result_is_shown_in_full(con, room):
    shown = text(con, "SELECT i AS k, {items: range(200), name: repeat('漢', 90)} FROM range(2) t(i)", room)
    assert shown.count("漢") == 180
    assert shown.count("199]") == 2


def test_tables_inside_one_row_get_their_own(con):
    lines = words_by_line(con, "SELECT frequency(i // 9) AS a, frequency(7) AS b FROM range(3) t(i)")
    assert [lines[0], lines[3], lines[5], lines[8]] == [["a:"], ["0", "3", "1", "1"], ["b:"], ["7", "3", "1", "1"]]


def test_text_stays_text(con, capsys):
    words = "'<script>' || chr(27) || '[bold]'"
    query = f"""SELECT {words} AS "<img>", ols(i * i, {{g: {words} || i % 2}}) FROM range(9) t(i)"""
    _, tags = html_rows(duckstat.show(con.sql(query))._repr_html_())
    printed = capsys.readouterr().out
    assert not tags & {"script", "img"}
    assert printed.count("<script>\\x1b[bold]") == 2


def test_the_example_notebook_shows_html_once_for_each_call():
    cells = json.loads((ROOT / "examples" / "notebook.ipynb").read_text("utf-8"))["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

shell = InteractiveShell.instance(config=Config({{"HistoryManager": {{"enabled": False}}}}))
for cell in {code!r}:
    with capture_output() as captured:
        shell.run_cell(cell).raise_error()
    print(sum("<table>" in each.data.get("text/html", "") for each in captured.outputs), end="")
"""
    result = run_python(script, cwd=ROOT / "examples")
    assert (result.stdout, result.stderr) == ("".join(str(cell.count("duckstat.show(")) for cell in code), "")


def test_floats_are_rounded_at_any_depth(con):
    query = "SELECT MAP {'a': [1 / 3]} AS m, [1 / 3, NULL]::DOUBLE[2] AS a, DATE 'infinity' AS d"
    assert words_by_line(con, query)[2] == ["{a:", "[0.333333]}", "[0.333333,", "NULL]", "infinity"]
