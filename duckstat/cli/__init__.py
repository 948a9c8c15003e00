"""The `duckstat` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import duckstat
from duckstat.cli import catalog, csv_files, files, output, report, running
from duckstat.cli.errors import UserError, explain
from duckstat.progress import progress_bar

_MORE = """other commands:
  duckstat functions [WORD]   search the functions
  duckstat profile FILE       profile a Parquet, CSV or JSON file
"""


def _add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=output.FORMATS, help="how to print results (default: table)")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write the last result to a .parquet, .csv, .json or .md file"
    )
    parser.add_argument(
        "--verbatim", action="store_true", help="in CSV, leave text that a spreadsheet would run as a formula as it is"
    )


def _sql(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="duckstat",
        description="Run DuckDB SQL with duckstat's statistics. Without -c, -f or standard input, start a shell.",
        epilog=_MORE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("database", nargs="?", default=":memory:", help="a DuckDB file (default: in memory)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("-c", "--command", metavar="SQL", help="run these statements")
    source.add_argument("-f", "--file", type=Path, help="run the statements in this file")
    _add_output_options(parser)
    parser.add_argument("--read-only", action="store_true", help="open the database read-only")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run each SELECT on the Dask cluster with this scheduler"
    )
    parser.add_argument("--version", action="version", version=f"duckstat {duckstat.__version__}")
    options = parser.parse_args(arguments)
    destination, script = output.Destination(options.format, options.output, options.verbatim), options.command
    if options.file or (script is None and not sys.stdin.isatty()):
        script = (options.file.read_bytes() if options.file else sys.stdin.buffer.read()).decode("utf-8-sig")
    if script is None and options.output:
        raise UserError("-o needs SQL from -c, -f or standard input.")
    with (
        running.connect(options.database, options.read_only) as con,
        running.cluster_at(options.scheduler, con) as cluster,
    ):
        if script is None:
            from duckstat.cli import shell  # prompt_toolkit takes a while to import

            shell.interact(con, destination, cluster)
        else:
            running.run(con, script, destination, cluster)


def _functions(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="duckstat functions", description="List the functions, or search them.")
    parser.add_argument("word", nargs="*", help="part of a name, topic or description")
    print(catalog.search(" ".join(parser.parse_args(arguments).word)))


def _profile(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="duckstat profile", description="Describe each column of a file.")
    parser.add_argument("file", nargs="+", help="a Parquet, CSV or JSON file, or a glob")
    parser.add_argument("--encoding", help="of a CSV file: utf-8 (the default), utf-16 or latin-1")
    parser.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark of a CSV file: . or ,")
    parser.add_argument("--thousands", metavar="MARK", help="the thousands separator of a CSV file")
    parser.add_argument("--skip", type=int, metavar="N", help="the number of lines above a CSV file's header")
    parser.add_argument(
        "--no-header", dest="header", action="store_false", default=None, help="a CSV file has no header"
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a self-contained report with charts")
    _add_output_options(parser)
    options = parser.parse_args(arguments)
    destination = output.Destination(options.format, options.output, options.verbatim)
    csv_options = csv_files.CsvOptions(
        options.encoding, options.decimal, options.thousands, options.skip, options.header
    )
    with running.connect(":memory:") as con:
        with progress_bar(con):
            files.open_as_view(con, "data", options.file, csv_options, written=[options.output, options.html])
            con.execute("CREATE TABLE columns AS FROM profile('data')")
            page = report.page(con, "data", "columns", ", ".join(options.file)) if options.html else None
        if page:
            with output.whole_file(options.html) as path:
                path.write_text(page, "utf-8")
        destination.write(con, con.table("columns"))


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    command = {"functions": _functions, "profile": _profile}.get(arguments[0] if arguments else "")
    try:
        if command:
            command(arguments[1:])
        else:
            _sql(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has what it wanted; Python must not try to flush to it again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (Exception, KeyboardInterrupt) as error:
        message, status = explain(error)
        print(message, file=sys.stderr)
        return status
    return 0
