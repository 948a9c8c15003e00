import csv
import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest
from prompt_toolkit.document import Document

from duckstat.cli import COMPILING, main, running
from duckstat.cli.completing import SqlCompleter
from duckstat.cli.errors import UserError
from duckstat.cli.output import Destination
from duckstat.cli.shell import Shell, is_complete
from duckstat.runtime import cache
from duckstat.runtime.jit import Kernel
from tests.support import ROOT

FIT = "SELECT g, zscore_fit(x) FROM (VALUES ('a', 1), ('a', 3), ('bé', 7)) t(g, x) GROUP BY g ORDER BY g"
ENDLESS = "SELECT ttest(i, i % 2) FROM range(1_000_000_000_000) t(i)"


@contextmanager
def start(*arguments, **options):
    """The command in a process of its own. A hang ends as a failure."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "duckstat", *arguments], cwd=ROOT, **pipes | options) as process:
        (watchdog := threading.Timer(120, process.kill)).start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("table", "g   mean  sd\n--  ----  --\na      2   1\nbé     7   0\n"),
        ("csv", "g,mean,sd\na,2.0,1.0\nbé,7.0,0.0\n"),
        ("markdown", "| g | mean | sd |\n| --- | --: | --: |\n| a | 2 | 1 |\n| bé | 7 | 0 |\n"),
    ],
)
def test_a_struct_is_spread(cli, format, expected):
    assert cli("-c", FIT, "--format", format) == (0, expected, "")


def test_json_is_strict_json(cli):
    found = json.loads(
        cli("-c", "SELECT {a: 1 / 0, b: 0 / 0} AS s, 'NaN' AS t", "--format", "json")[1], parse_constant=pytest.fail
    )
    assert found == [{"s": {"a": float("inf"), "b": None}, "t": "NaN"}]
    assert json.loads(cli("-c", "SELECT 1 WHERE false", "--format", "json")[1]) == []


def test_text_stays_text(cli):
    query = r"""SELECT unnest(['=1+1', '@SUM(A1)', '-5', '@user', 'a,"b"', e'x\ny', '<b>|',
        chr(27) || '[2J']) AS "=name" """
    rows = [row[0] for row in csv.reader(io.StringIO(cli("-c", query, "--format", "csv")[1]))]
    assert rows == ["'=name", "'=1+1", "'@SUM(A1)", "-5", "'@user", 'a,"b"', "x\ny", "<b>|", "\x1b[2J"]
    assert cli("-c", query, "--format", "csv", "--verbatim")[1].startswith("=name\n=1+1\n")
    assert r"| \<b\>\| |" in cli("-c", query, "--format", "markdown")[1]
    assert "\x1b" not in cli("-c", query)[1]


@pytest.mark.parametrize("text", ["+A1", "-A1*2", "@A1", "-1+2", " =A1", "\t+A1", "\u00a0@A1", "＝A1", "-e5", "+1 555"])
def test_text_that_a_spreadsheet_would_run_stays_text_in_csv(cli, text):
    query = f"""SELECT '{text}' AS "{text}", '{text}'::VARIANT AS v, {{"-x": '{text}'::ENUM('{text}')}}"""
    rows = list(csv.reader(io.StringIO(cli("-c", query, "--format", "csv")[1])))
    assert rows == [[f"'{text}", "v", "'-x"], [f"'{text}"] * 3]


def test_numbers_stay_numbers_in_csv(cli):
    query = "SELECT -1 AS \"-1\", -2.5 AS b, -1e-9 AS c, '-7.125' AS d, '+3e-2' AS e, (-4)::VARIANT AS f, '-' AS g"
    assert cli("-c", query, "--format", "csv")[1] == "-1,b,c,d,e,f,g\n-1,-2.5,-1e-09,-7.125,+3e-2,-4,-\n"


def test_a_script_a_database_and_standard_input(cli, tmp_path):
    Path("script.sql").write_text("\ufeffCREATE TABLE t AS SELECT ';' AS x; -- done\nSET threads = 1;", "utf-8")
    assert cli("my.duckdb", "-f", "script.sql") == (0, "", "")
    with start(str(tmp_path / "my.duckdb"), "--read-only", "--format", "csv") as process:
        assert process.communicate(b"FROM t; SELECT 1 AS y") == (b"x\n;\ny\n1\n", b"")


@pytest.mark.parametrize("name", ["out.parquet", "out.CSV", "it's.json"])
def test_a_file_is_written_whole_or_not_at_all(cli, name):
    assert cli("-c", "SELECT 0; FROM range(3)", "-o", name) == (0, "", "")
    assert duckdb.execute(f"FROM read_{name.split('.')[1]}(?)", [name]).fetchall() == [(0,), (1,), (2,)]
    before = Path(name).read_bytes()
    assert cli("-c", "SELECT if(range < 500_000, range, error('late')) FROM range(600_000)", "-o", name)[0] == 1
    assert (os.listdir(), Path(name).read_bytes()) == ([name], before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-c", "SELECT iqr_fence(1, k := -1)"], "iqr_fence: k is -1"),
        (["-c", "SELEC 1"], "Parser Error"),
        (["-f", "absent.sql"], "absent.sql: No such file"),
        (["-c", "SELECT 1", "-o", "out.xlsx"], "cannot tell the format"),
        (["-c", "SELECT 1", "-o", "absent/out.csv"], "cannot write"),
        (["-c", "CREATE TABLE t (x INT)", "-o", "out.csv"], "gives no rows"),
        (["functions", "zzz"], "no function matches 'zzz'"),
    ],
)
def test_an_error_is_one_message(cli, arguments, message):
    status, out, errors = cli(*arguments)
    assert (status, out, errors.count("duckstat: ")) == (1, "", 1)
    assert message in errors


@pytest.mark.parametrize("ending", ["", "GROUP BY x"])
def test_a_transform_without_over_is_told_to_add_it(cli, ending):
    status, _, errors = cli("-c", f"SELECT x, winsor(x) FROM range(9) t(x) {ending}")
    assert status == 1
    assert "add OVER () after winsor(...)" in errors


def test_a_models_summary_is_shown_in_lines(cli):
    _, out, _ = cli("-c", "SELECT model_summary(ols(i * i, {g: chr(27) || i % 2})) FROM range(9) t(i)")
    assert out.startswith("Linear regression\n9 rows used\n\nterm ")
    assert chr(27) not in out


def test_functions(cli):
    assert cli("functions", "WINSOR_FIT")[1].startswith(
        "winsor_fit(x, lower := 0.05, upper := NULL, method := 'observed', *, weight := 1)"
    )
    assert "SELECT ttest(" in cli("functions", "welch")[1]
    assert {"ttest_sample_size", "prop_sample_size"} <= set(re.findall(r"\w+", cli("functions", "sample size")[1]))
    assert "\n    norm_cdf(x, mean := 0, sd := 1)\n" in cli("functions")[1]


def test_a_closed_pipe():
    with start("-c", "FROM range(1_000_000_000_000)", "--format", "csv") as process:
        assert process.stdout.readline() == b"range\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_progress_on_a_terminal_and_ctrl_c():
    screen, terminal = os.openpty()
    with start("-c", ENDLESS, stderr=terminal) as process:
        os.close(terminal)
        seen = b""
        while b"%" not in seen:
            seen += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"", 130)
    assert os.read(screen, 4096).endswith(b"Interrupted.\r\n")


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_the_shell_completes_survives_errors_and_remembers(tmp_path):
    screen, terminal = os.openpty()
    environment = os.environ | {"HOME": str(tmp_path), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}

    unread = bytearray()

    def wait_for(text):
        while text not in unread:
            unread.extend(os.read(screen, 4096))
        del unread[: unread.index(text) + len(text)]

    with start(stdin=terminal, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        for keys, answer in [
            (b"SELECT 'my password', nothing;\r", b"Binder Error"),
            (b"SELECT harmonic_m\t", b"ean"),
            (b"(x)\rFROM unnest([40, 60]) t(x);\r", b" 48\r\n"),
        ]:
            if not keys.startswith(b"("):
                wait_for(b"duckstat>")
            os.write(screen, keys)
            wait_for(answer)
        wait_for(b"duckstat>")
        os.write(screen, b".quit\r")
        assert process.wait() == 0
    history = (tmp_path / ".duckstat_history").read_text()
    assert "harmonic_mean(x)" in history
    assert "password" not in history


@pytest.mark.parametrize(
    ("text", "complete"), [("SELECT 1", False), ("SELECT ';", False), ("SELECT 'a'; -- it's done", True)]
)
def test_a_statement_ends_at_a_semicolon_outside_quotes(text, complete):
    assert is_complete(text) == complete


def test_parquet_keeps_a_sum_of_integers_exact(cli):
    cli("-c", "SELECT sum(9007199254740993)", "-o", "sum.parquet")
    assert duckdb.execute("FROM 'sum.parquet'").fetchall() == [(9007199254740993,)]


def test_tables_and_columns_are_completed(con, tmp_path):
    def offers(text, after=""):
        return [each.text for each in SqlCompleter(con).get_completions(Document(text + after, len(text)), None)]

    con.execute('CREATE TEMP TABLE visitors (visit_day DATE, "visit count" INT, "order" INT)')
    con.execute("COPY (SELECT 1 AS visa) TO ?", [str(tmp_path / "a.parquet")])
    assert offers("SELECT t.VISI") == ["visitors", "visit_day", '"visit count"']
    assert offers("SELECT ord")[0] == '"order"'
    assert offers("SELECT visa", f" FROM '{tmp_path / 'a.parquet'}'") == ["visa"]


def test_the_timer_and_help(con, capfd):
    def answer(text):
        shell.answer(text)
        return capfd.readouterr().out

    shell = Shell(con, Destination("csv"))
    assert [answer(each) for each in (".timer", ".timer off", "SELECT 1 AS x;")][2] == "x\n1\n"
    assert re.fullmatch(r"The timer is on.\nx\n1\nTime: \d+\.\d+ s\n", answer(".timer on") + answer("SELECT 1 AS x;"))
    assert answer(".help TTEST").startswith("ttest(x, grp,")
    assert answer(".help median").startswith("median(x)")
    with pytest.raises(UserError, match="Did you mean ttest"):
        shell.answer(".help ttset")


def test_the_command_says_once_that_it_is_compiling(monkeypatch, capfd):
    def compile_two(*_):
        assert [Kernel(function).machine_code().code != b"" for function in (_nothing, _nothing)] == [True, True]

    monkeypatch.setattr(cache.Entry, "read", lambda _: None)
    monkeypatch.setattr(cache.Entry, "write", lambda *_: None)
    monkeypatch.setattr(Kernel, "all", [])
    monkeypatch.setattr(running, "run", compile_two)
    assert (main(["-c", ""]), capfd.readouterr().err) == (0, f"{COMPILING}\n")


def _nothing() -> None:
    pass


def test_after_warming_other_queries_compile_nothing(cli):
    status, out, _ = cli("warm")
    assert (status, out.splitlines()[-1].split()[-1]) == (0, str(cache.writable_folder()))
    query = """
        SELECT ttest(visits::SMALLINT, plan), logistic(visits > 0, t, formula := 'ln(id) + health'), auc(deductible, id)
        FROM 'examples/rand_hie.parquet' t"""
    with start("-c", query) as process:
        assert (process.communicate()[1], process.wait()) == (b"", 0)
