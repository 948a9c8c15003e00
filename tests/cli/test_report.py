import re
from html.parser import HTMLParser
from pathlib import Path
from random import Random

import pytest

from duckstat.cli import report
from tests.support import ROOT

DAYS = "(SELECT DATE '2024-01-01' + i::INT AS day, i, 9 + sin(i * i) + 5 * (i >= 40)::INT AS y FROM range(50) t(i))"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.texts = []  # each with the tag before it
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not [name for name, value in attributes if name.startswith("on") or name == "src"]

    def handle_data(self, text):
        if text.strip() and self.tags[-1] != "style":
            self.texts.append((self.tags[-1], text))


@pytest.fixture
def page_of(cli):
    def run(script):
        assert cli("-c", script, "-o", "out.html") == (0, "", "")
        return Page("out.html")

    return run


def test_comments_become_headings_and_paragraphs(page_of):
    page = page_of(
        """-- # Sales
        -- Two lines
        -- make one.
        --
        -- Another.
        CREATE TABLE t AS SELECT 7 AS n; -- of the statement before
        /* ## More
           A block. */
        SELECT /* not leading */ n FROM t"""
    )
    assert page.texts == [
        ("title", "Sales"), ("h1", "Sales"), ("p", "Two lines make one."), ("p", "Another."), ("h2", "More"),
        ("p", "A block."), ("th", "n"), ("td", "7"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("query", "drawn"),
    [
        ("FROM (VALUES ('tea', 3), ('milk', 1)) t(drink, cups)", "cups"),
        ("SELECT i % 2 = 0 AS even, mean_ci(i) FROM range(9) t(i) GROUP BY 1", "even"),
        (f"SELECT day, y FROM {DAYS}", "day"),
        (f"SELECT day, k::VARCHAR AS shop, y * k AS y FROM {DAYS}, range(1, 3) r(k)", "shop"),
        (f"SELECT forecast(ets(y, day), 9) FROM {DAYS}", "estimate"),
        (f"SELECT impact(y, day, '2024-02-10') FROM {DAYS}", "against the dotted line"),
        ("SELECT explain_change(1 + (i % 6 = 1)::INT, i % 2, {k: i % 3}) FROM range(600) t(i)", "k = 1"),
        ("SELECT explain_change(1, i % 2, {k: i % 3}) FROM range(600) t(i)", None),
        (f"SELECT ols(y, struct_pack(i)) FROM {DAYS}", None),
        (f"SELECT day, y, y * 1e6 FROM {DAYS}", None),
        (f"SELECT day, y FROM {DAYS}, range(2)", None),
        ("SELECT 'a' AS k, 1 AS n WHERE false", None),
        ("SELECT 'k' || i, NULL::INT FROM range(3) t(i)", "k1"),
        ("SELECT 1 AS a, 2 AS a, [1] AS b, (1, 2) AS c", None),
        ("EXPLAIN SELECT 1", None),
        ("SELECT 2000 + i % 5 AS year, mean_ci(i) FROM range(50) t(i) GROUP BY ROLLUP (1)", "estimate"),
        (f"SELECT if(i = 9, DATE '9999-12-31', day) AS until, y FROM {DAYS}", "until"),
        (f"SELECT if(i = 9, DATE '-infinity', day) AS since, y FROM {DAYS}", "since"),
        ("FROM (VALUES (repeat('word ', 200), 3), ('milk', 1)) t(answer, n)", "word…"),
        ("SELECT MAP {'k': 'a'} AS segment, 3 AS unexpected", None),
        ("SELECT 1 AS series, 2 AS lift, 3 AS start", None),
    ],
)
def test_a_chart_where_the_shape_calls_for_one(page_of, query, drawn):
    page = page_of(query)
    assert page.tags.count("svg") == bool(drawn)
    assert not drawn or any(drawn in text for tag, text in page.texts if tag == "text")
    assert {"table", "pre"} & set(page.tags)


def test_the_users_text_stays_text(page_of):
    odd = "<script>$\\x$ 茶</svg>"
    page = page_of(f"""-- # {odd}\nFROM (VALUES ('{odd}', 3), ('b', 1)) t("{odd}", n)""")
    assert "script" not in page.tags
    assert {tag for tag, text in page.texts if text == odd} == {"title", "h1", "text", "th", "td"}


def test_each_statement_runs_once_and_leaves_no_table(page_of):
    page = page_of(
        "CREATE SEQUENCE s; SELECT 'k' || i, nextval('s') FROM range(3) t(i); SELECT nextval('s'); SHOW TABLES"
    )
    assert [text for tag, text in page.texts if tag == "td"] == ["k0", "1", "k1", "2", "k2", "3", "4"]


@pytest.mark.parametrize("ending", ["; -- the end", ";\n-- SELECT 2;\n", "; /* the end; */", " -- the end;"])
def test_a_script_may_end_with_a_comment(cli, page_of, ending):
    script = f"SELECT '茶;' AS drink{ending}"
    assert page_of(script).texts[-1] == ("td", "茶;")
    assert cli("--format", "csv", "-c", script)[1].split() == ["drink", "茶;"]


def test_a_failure_leaves_the_old_page(cli):
    Path("out.html").write_text("old")
    assert cli("-c", "SELECT 1; SELECT nothing", "-o", "out.html")[0] == 1
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_without_matplotlib_it_says_so(cli, monkeypatch):
    monkeypatch.setattr(report, "find_spec", lambda name: None)
    status, _, errors = cli("-c", "FROM (VALUES ('a', 1), ('b', 2))", "-o", "out.html")
    assert (status, "svg" in Page("out.html").tags) == (0, False)
    assert "pip install matplotlib" in errors


def test_any_comment_gives_only_headings_and_paragraphs(page_of):
    random = Random(0)
    pieces = ["--", "#", "# ", " ", "\t", "<b>", "&", "'", '"', "*", "/", ";", "a", "\x1b", "\n--", "\r\n--", "\n\n--"]
    script = "".join(f"\n--{''.join(random.choices(pieces, k=9))}\nSET threads = 1;" for _ in range(300))
    tags = page_of(script).tags
    assert set(tags[tags.index("main") + 1 :]) <= {"p", "h1", "h2", "h3"}
    assert tags.count("p") > 200


def test_the_example(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    assert cli("-f", "examples/report.sql", "-o", tmp_path / "out.html")[0] == 0
    assert Page(tmp_path / "out.html").tags.count("svg") == 2


def test_a_profile_opens_with_its_findings(cli):
    columns = "i AS id, 1 AS same, NULL::INT AS blank, nullif(i % 4, 0) AS gappy, ['No', 'no '][1 + i % 2] AS answer"
    cli("-c", f"SELECT {columns}, (i % 7)::VARCHAR AS typed, i * 2e0 AS twice FROM range(100) t(i)", "-o", "t.parquet")
    assert cli("profile", "t.parquet", "--html", "out.html")[0] == 0
    page = Page("out.html")
    assert next(text for tag, text in page.texts if tag == "h2") == "Findings"
    assert [re.sub(r".*: ", "", text) for tag, text in page.texts if tag == "li"] == [
        "blank.", "gappy (25.0%).", "typed.", "answer.", "same.", "id.", "id and twice (1.00).",
    ]  # fmt: skip


@pytest.mark.parametrize("width", [80, 120])
def test_a_wide_profile_is_one_table(cli, monkeypatch, width):
    columns = ", ".join(f"i * {number}.123 AS a_fairly_long_name_{number}" for number in range(55))
    cli("-c", f"SELECT {columns} FROM range(100) t(i)", "-o", "t.parquet")
    monkeypatch.setenv("COLUMNS", str(width))
    table, advice = cli("profile", "t.parquet")[1].split("\n\n")
    assert len(table.splitlines()) == 57
    assert max(map(len, table.splitlines())) <= width
    assert {"column_name", "n_missing", "min", "median", "max"} <= set(table.splitlines()[0].split())
    assert "kurtosis" in advice
