import json
import re
from html.parser import HTMLParser
from pathlib import Path

import duckdb
import pytest

CLEAN = "name,amount,units\nZoë,1234.5,3\nBob,20.25,\nLi,-7.125,12\nBob,,7\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def profile(cli):
    def run(content, *options, encoding="utf-8"):
        Path("data [1].csv").write_bytes(content.encode(encoding))
        status, out, errors = cli("profile", "data [1].csv", "--format", "json", *options)
        return errors if status else json.loads(out)

    return run


def test_the_clean_file(profile):
    found = [
        (row["column_name"], row["column_type"], row["n_missing"], row["max"], row["top"]) for row in profile(CLEAN)
    ]
    assert found == [
        ("name", "VARCHAR", 0, None, "Bob"),
        ("amount", "DOUBLE", 1, 1234.5, "-7.125"),
        ("units", "BIGINT", 1, 12, "3"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\nLi", "\n\nLi") + "\n\n",
        CLEAN.replace("\nLi", "\n,,\nLi"),
        CLEAN.replace("\nLi", "\n   \nLi"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",\n", ",NA\n").replace(",,", ",NA,"),
        "Sales report\n" + CLEAN,
        "Sales, by person\n\n" + CLEAN,
        "Sales report,,\n,,\n" + CLEAN,
        "Sales report,,\n\n\n" + CLEAN,
        ("Sales report\n\n" + CLEAN).replace("\n", "\r\n"),
        "\ufeffSales report;;\r\n\r\n" + SEMICOLONS.replace("\n", "\r\n") + ";;\r\n",
    ],
)
def test_a_file_as_people_save_it(profile, content):
    assert profile(content) == profile(CLEAN)


@pytest.mark.parametrize(
    ("content", "encoding", "options"),
    [
        (CLEAN, "latin-1", ["--encoding", "latin-1"]),
        (CLEAN, "utf-16", ["--encoding", "utf-16"]),
        (SEMICOLONS.replace(".", ","), "utf-8", ["--decimal", ","]),
        (SEMICOLONS.replace(".", ",").replace("1234", "1.234"), "utf-8", ["--decimal", ",", "--thousands", "."]),
        (CLEAN.replace("1234.5", '"1,234.5"'), "utf-8", ["--thousands", ","]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_reads_it(profile, content, encoding, options):
    assert options[-2] in profile(content, *options[:-2], encoding=encoding)
    assert profile(content, *options, encoding=encoding) == profile(CLEAN)


def test_one_column_with_decimal_commas_is_not_cut_in_two(profile):
    assert "--decimal" in profile("amount\n1,5\n2,25\n3,0\n")
    assert profile("amount\n1,5\n2,25\n3,0\n", "--decimal", ",")[0]["mean"] == 2.25


def test_skip_no_header_and_codes(profile):
    assert profile("a,b,c\n" + CLEAN, "--skip", "1") == profile(CLEAN)
    assert [row["n"] for row in profile("1,2\n3,4\n", "--no-header")] == [2, 2]
    assert [row["column_type"] for row in profile("zip,version\n01234,1.2.3\n99999,1.10.0\n")] == ["VARCHAR"] * 2


def test_a_header_of_years_is_not_taken_for_data(profile):
    years = "country,2023,2024\nDE,1.5,2.5\nFR,4.5,5.5\n"
    assert "--skip, which may be 0" in profile(years)
    assert [row["mean"] for row in profile(years, "--skip", "0")] == [None, 3, 4]


def test_no_row_is_dropped_in_silence(profile):
    assert profile("name,score\nAnn,1\n# of rows,3\nCy,4\n#5 team\nDi,7\n")[0]["n"] == 5
    assert "stray separator" in profile("name,score\nAnn,1\nBob,2\nSmith, John,3\nCy,4,5\n")


def test_a_dirty_cell_is_named(cli):
    Path("dirty.csv").write_text(CLEAN + "Al,#DIV/0!,1\n", "utf-8")
    assert "'amount' is read as text, because of values such as '#DIV/0!'" in cli("profile", "dirty.csv")[2]


@pytest.mark.parametrize("suffix", ["parquet", "json", "csv.gz"])
def test_other_formats_and_globs(cli, suffix):
    for part in (0, 1):
        duckdb.execute(f"COPY (SELECT {part} AS x) TO 'part{part}.{suffix}'")
    assert json.loads(cli("profile", f"part*.{suffix}", "--format", "json")[1])[0]["mean"] == 0.5


def test_wrong_files(cli, profile):
    assert "no file matches" in cli("profile", "absent.csv")[2]
    assert "is empty" in profile("")
    assert "cannot also be the output" in profile(CLEAN, "--html", "data [1].csv")


def test_the_report_is_self_contained_and_text_stays_text(profile):
    profile(CLEAN.replace("Bob", "<script>alert(1)</script>").replace("amount", "<img src=x>"), "--html", "report.html")
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(page := Path("report.html").read_text("utf-8"))
    assert {"svg", "rect", "table"} <= tags
    assert not tags & {"script", "img", "link"}
    assert not re.search(r"https?:|url\(", page)
    assert {"<script>alert(1)</script>", "<img src=x>", "1 (25.0%)", "-1.00"} <= set(texts)
