import json
import random
import re
import shlex
from html.parser import HTMLParser
from pathlib import Path

import duckdb
import pytest

from tests.support import assert_close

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
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\r\n", 2),
        "\n\n" + CLEAN,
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


def figures(rows):
    """Without what shows how the numbers were typed."""
    return [{name: value for name, value in row.items() if name not in ("column_type", "top")} for row in rows]


def advice_in(message, option):
    """The option as the message spells it, with its value."""
    return shlex.split(re.search(rf"(?m){option}([= ]'[^']*'|=\S+| [^\s,]+| ,|$)", message)[0].removesuffix("."))


@pytest.mark.parametrize(
    ("content", "encoding", "option"),
    [
        (CLEAN, "latin-1", "--encoding"),
        (SEMICOLONS.replace(".", ",").replace("1234", "1.234"), "utf-8", None),
        (CLEAN.replace(",\n", ",absent\n"), "utf-8", "--missing"),
        (CLEAN + "Total,1247.625,22\n", "utf-8", "--odd-lines"),
        (CLEAN + "Rounded, in euros, net, 2024\n", "utf-8", "--odd-lines"),
        ("Made,by,us\n\n" + CLEAN, "utf-8", "--skip"),
        ("name  amount units\n Zoë 1234.5  3\n Bob  20.25  ?\n Li\t-7.125 12\n Bob  ?  7\n", "utf-8", "--delimiter"),
    ],
)
def test_the_advice_gives_the_clean_files_result(cli, profile, content, encoding, option):
    expected = figures(profile(CLEAN))
    Path("odd.csv").write_bytes(content.encode(encoding))
    advice = advice_in(cli("profile", "odd.csv")[2], option) if option else []
    assert_close(figures(profile(content, *advice, encoding=encoding)), expected)


@pytest.mark.parametrize(
    ("content", "option", "field", "expected"),
    [
        ("apple,1999\npear,250\nfig,30\n", "--no-header", "n", 3),
        ("amount;n\n1,500;1\n2,250;2\n", "--decimal", "mean", 1.875),
        ("price;amount\n1.200;1,5\n2.400;2,25\n", "--decimal", "mean", 1800),
        ("day,n\n01/02/2024,1\n03/04/2024,2\n", "--date-format", "latest", "2024-03-04"),
        ("day,n\n24/01/15,1\n24/02/17,2\n", "--date-format", "latest", "2024-02-17"),
        ("at,on\n3/4/24 2:30 PM,1/2/2024\n3/5/24,NA\n", "--date-format", "latest", "2024-03-05 00:00:00"),
        ('amount,n\n"1,500",1\n"2,250",2\n', "--decimal", "mean", 1.875),
        ("x;n\n1,5;1\nabsent;2\n2,5;3\n", "--missing", "mean", 2),
        ("at,n\n01/02/2024 10:00:00,1\n03/04/2024 11:00:00,2\n", "--date-format", "latest", "2024-03-04 11:00:00"),
        ('x,n\n1,1\n"n, a",3\n3,2\n', "--missing", "mean", 2),
        ("Title\ndose,1,2\nlow,3,4\nhigh,5,6\n", "--skip", "n", 2),
        ("size,7\nS,1\nM,2\n", "--skip", "n", 2),
        ("sex,n\nF,1\nNA,2\nM,3\n", "--missing", "n_missing", 1),
    ],
)
def test_the_advice_on_what_is_ambiguous_works(cli, profile, content, option, field, expected):
    Path("odd.csv").write_text(content)
    assert profile(content, *advice_in(cli("profile", "odd.csv")[2], option))[0][field] == expected


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "shift_jis_2004", "mac_roman"])
def test_any_encoding(profile, encoding):
    content = "it’s,n\n€,1\n"
    assert "--encoding" in profile(content, encoding=encoding)
    assert encoding != "utf-16" or "--encoding utf-16" in profile(content, "--encoding=cp1252", encoding=encoding)
    [first, _] = profile(content, "--encoding", encoding, encoding=encoding)
    assert (first["column_name"], first["top"]) == ("it’s", "€")


def test_the_options_of_the_first_release(profile):
    expected, german = figures(profile(CLEAN)), SEMICOLONS.replace(".", ",").replace("1234", "1.234")
    assert_close(figures(profile(german, "--decimal", ",", "--thousands", ".")), expected)
    assert_close(figures(profile(CLEAN.replace("1234.5", '"1,234.5"'), "--thousands", ",")), expected)
    assert profile("a;b\n1,2;x\n3,4;y\n", "--decimal", ".")[0]["column_type"] == "VARCHAR"


YEARS = {"Name": None, "2020": 1.5, "2021": 3}
TITLES = (
    '"Source","A bank",\n\n"Updated","2024-06-28",\n\n'
    '"Name","Code","2020","2021",\n"A","a","1.5","2",\n"B","b","","4",\n'
)


def test_padded_titles_above_a_header_of_years(profile):
    padded = "Source,A bank,,,\n,,,,\nUpdated,today,,,\n,,,,\nName,Code,Unit,2020,2021\nA,a,kg,1.5,2\nB,b,kg,,4\n"
    assert [(row["column_name"], row["mean"]) for row in profile(padded)][2:] == [
        ("Unit", None),
        ("2020", 1.5),
        ("2021", 3),
    ]
    assert [row["n"] for row in profile("1,,\n2,5,\n3,6,7\n")] == [3, 2, 1]


@pytest.mark.parametrize(
    ("name", "content", "means"),
    [
        ("a.tsv", "kind,place\t2021\nF,NL\t12.5\nT,PT\t14\nF,SE\t9.5\n", {"kind,place": None, "2021": 12}),
        ("a.csv", "name,2023,2024\nDE,1.5,2\nFR,4.5,5\n", {"name": None, "2023": 3, "2024": 3.5}),
        ("a.csv", "DE,2020\nFR,2022\n", {"column0": None, "column1": 2021}),
        ("a.csv", TITLES, YEARS | {"Code": None}),
        ("a.csv", TITLES.replace('"Code",', "").replace('"a",', "").replace('"b",', ""), YEARS),
        ("a.csv", "name,n,,\nx,1,,\n,,,\ny,2,,\n", {"name": None, "n": 1.5}),
        ("a.csv", "a,b,c,d\n?,45%,$12.5,11 Jun 2024\n3,55%,NA,2 July 2023\n", {"a": 3, "b": 0.5, "c": 12.5, "d": None}),
        ("a.csv", "a,b\n" + "1,2\n" * 50 + "#N/A,53\n", {"a": 1, "b": 3}),
        ("a.csv", "a,b\n1,2\n3,4\n5,6\nSource: us\n", {"a": 3, "b": 4}),
        ("a.csv", "Title\nOf 2024\nx,y,z\n1,2,3\n3,4,5\n5,6,7\n7,8,9\n9\n", {"x": 5, "y": 5, "z": 6}),
        ("a.csv", "Title,,\n,,\na,b,c\nx,1,2\ny,3,4\n", {"a": None, "b": 2, "c": 3}),
        ("a.csv", "a,b\r\n1,2\n3,4\r\n5,6\n", {"a": 3, "b": 4}),
        ("a.csv", "amount\n1,5\n2,25\n3\n", {"amount": 2.25}),
        ("a.csv", "a;b\n2,5;0,5\n3,5;-1,5\n", {"a": 3, "b": -0.5}),
        ("a.csv", "a;b\nx;0,5\ny;1,5\n", {"a": None, "b": 1}),
        ("a.csv", "a;b\n2,5;60,250\n3,5;61,750\n", {"a": 3, "b": 61}),
        ("a.csv", ",a,b\n0,x,y\n1,x,z\n", {"column0": 0.5, "a": None, "b": None}),
        ("a.csv", "Ann,1990\nBob,1750\nCy,2002\n", {"column0": None, "column1": 1914}),
        ("a.csv", "id,column1\na,b\nc,d\n", {"id": None, "column1": None}),
        ("a.csv", "name,\nann,x\nbob,y\n", {"name": None, "column1": None}),
        ("a.csv", "# by x\n# on, a, monday\na,b\n1,2\n3,4\n", {"a": 2, "b": 3}),
        ("a.csv", "# a comment\n1,2\n3,4\n", {"column0": 2, "column1": 3}),
        ("a.csv", "a,b\n" + "1,2\n" * 30_000 + "NA,2\n", {"a": 1, "b": 2}),
    ],
    ids=range(23),
)
def test_sql_and_the_command_agree(cli, con, name, content, means):
    Path(name).write_bytes(content.encode())
    rows = json.loads(cli("profile", name, "--format", "json")[1])
    assert {row["column_name"]: row["mean"] for row in rows} == means
    assert con.sql("FROM profile(?)", params=[name]).to_dicts() == rows


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_folder_of_hive_partitions(cli, con, format):
    duckdb.execute(
        f"COPY (SELECT i, 2020 + i % 2 AS year FROM range(4) t(i)) TO 'out' (FORMAT {format}, PARTITION_BY year)"
    )
    for stray in ("_SUCCESS", "README.md", f".part.{format}"):
        Path("out", stray).write_text("not data")
    rows = json.loads(cli("profile", "out", "--format", "json")[1])
    assert [(row["column_name"], row["mean"]) for row in rows] == [("i", 1.5), ("year", 2020.5)]
    assert_close(con.sql("FROM profile('out/')").to_dicts(), rows, abs=1e-12)


def test_each_file_is_read_in_its_own_way(cli):
    for name, content in {"a": "Title,\n,\nx,y\n1,2\n", "b": "x;y\n3;4\n5;6\n", "c": ""}.items():
        Path(f"{name}.csv").write_text(content)
    rows = json.loads(cli("profile", ".", "--format", "json")[1])
    assert [(row["column_name"], row["n"], row["mean"]) for row in rows] == [("x", 3, 3), ("y", 3, 4)]


@pytest.mark.parametrize(("above", "below"), [(0, 100), (2, 1), (50, 100), (300, 0)])
def test_a_stray_comma_is_refused_with_its_line(profile, con, above, below):
    cause = f"line {above + 2} has 3 fields, but the first has 2"
    assert cause in profile("name,v\n" + "x,1\n" * above + "Smith, J,3\n" + "z,4\n" * below)
    with pytest.raises(duckdb.Error, match=cause):
        con.sql("FROM profile('data [1].csv')")


def test_a_longer_last_line_of_text_is_not_taken_for_the_header(profile):
    assert "line 52 has 3 fields" in profile("name,n\n" + "ann,1\n" * 50 + "Smith, Jo,x\n")


def test_one_file_that_has_the_month_first_decides_for_all(cli):
    Path("1.csv").write_text("day,n\n01/02/2024,1\n01/03/2024,2\n")
    Path("2.csv").write_text("day,n\n01/13/2024,1\n01/14/2024,2\n")
    [day, _] = json.loads(cli("profile", ".", "--format", "json")[1])
    assert (day["earliest"], day["latest"]) == ("2024-01-02", "2024-01-14")


def test_a_number_that_means_missing_does_so_however_it_is_written(profile):
    assert profile("x\n-99\n-99.0\n4.5\n", "--missing=-99")[0]["n_missing"] == 2


@pytest.mark.parametrize("setting", ["enable_external_access = false", "disabled_filesystems = 'LocalFileSystem'"])
def test_a_database_that_may_not_read_files_learns_nothing_of_one(profile, con, setting):
    profile("name,v\nx,1\nSmith, J,3\nz,4\n")
    with pytest.raises(duckdb.PermissionException):
        con.execute(f"SET {setting}; FROM profile('data [1].csv')")


def test_a_scrambled_file_gives_a_profile_or_a_message(cli):
    generator = random.Random(0)
    for _ in range(12):
        letters = list(CLEAN)
        for _ in range(4):
            letters.insert(generator.randrange(len(letters)), generator.choice('",;\n\r\t#\0 '))
        Path("odd.csv").write_text("".join(letters), "utf-8")
        status, out, errors = cli("profile", "odd.csv")
        assert "column_name" in out if status == 0 else "--" in errors or "Put quotes around" in errors, letters


def test_skip_no_header_and_codes(profile):
    assert profile("a,b,c\n" + CLEAN, "--skip", "1") == profile(CLEAN)
    assert [row["n"] for row in profile("1,2\n3,4\n", "--no-header")] == [2, 2]
    assert [row["column_type"] for row in profile("zip,version\n01234,1.2.3\n99999,1.10.0\n")] == ["VARCHAR"] * 2


def test_no_row_is_dropped_in_silence(profile):
    assert profile("name,score\nAnn,1\n# of rows,3\nCy,4\n#5 team\nDi,7\n")[0]["n"] == 5
    assert profile('name\n"Lee, A"\n"Doe, J"\n')[0]["n"] == 2
    assert profile('name,score\n"Ann\nLee",1\nBob,2\nCy,3\nSource: us\n')[1]["mean"] == 2
    assert "line 4 has 3 fields" in profile("name,score\nAnn,1\nBob,2\nSmith, John,3\nCy,4,5\n")


def test_the_lines_that_are_left_out_are_named(cli):
    Path("odd.csv").write_text("Sales\n\n" + CLEAN + "\nSource: us\n", "utf-8")
    assert re.search(r"from line 3\..*\n.*without line 9\.", cli("profile", "odd.csv")[2])


def test_a_column_that_is_empty_in_one_file_gets_its_type_from_another(cli):
    Path("1.csv").write_text("id,is_paid\n1,\n")
    Path("2.csv").write_text("id,is_paid\n2,true\n")
    assert json.loads(cli("profile", ".", "--format", "json")[1])[1]["column_type"] == "BOOLEAN"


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
    assert "must be 0 or more" in profile(CLEAN, "--skip=-1")
    assert "has 5,001 columns, but the limit is 5,000" in profile("1," * 5000 + "1\n")
    assert "cannot also be the output" in profile(CLEAN, "--html", "data [1].csv")


def test_the_report_is_self_contained_and_text_stays_text(profile):
    profile(
        CLEAN.replace("Bob", "<script>alert(1)</script>").replace("amount", "<img src=x>").replace("1234", "$1234"),
        "--html",
        "report.html",
    )
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(page := Path("report.html").read_text("utf-8"))
    assert {"svg", "rect", "table"} <= tags
    assert not tags & {"script", "img", "link"}
    assert not re.search(r"https?:|url\(", page)
    assert {"<script>alert(1)</script>", "<img src=x>", "1 (25.0%)", "-1.00"} <= set(texts)
