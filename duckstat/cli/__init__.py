"""The `duckstat` command."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import duckstat
from duckstat.cli import catalog, output, running
from duckstat.cli.errors import UserError, explain

_MORE = """-o report.html writes one page with every statement's comment and result.

other commands:
  duckstat functions [WORDS]  search the functions
  duckstat profile FILE       profile a Parquet, CSV or JSON file, or a folder
  duckstat warm               compile all functions now, and not at their first use
  duckstat install            let DuckDB's own command line and other clients LOAD duckstat
  duckstat uninstall          remove the loader and its key
"""
COMPILING = "duckstat: compiling functions for their first use. `duckstat warm` compiles everything ahead."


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
    output.add_options(parser)
    parser.add_argument("--read-only", action="store_true", help="open the database read-only")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run each SELECT on the Dask cluster with this scheduler"
    )
    parser.add_argument("--version", action="version", version=f"duckstat {duckstat.__version__}")
    options = parser.parse_args(arguments)
    is_report = options.output and options.output.suffix.lower() in (".html", ".htm") and not options.format
    destination = output.Destination(options.format, None if is_report else options.output, options.verbatim)
    script = options.command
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

            shell.interact(shell.Shell(con, destination, cluster))
        elif is_report:
            running.write_report(con, script, options.output, cluster)
        else:
            running.run(con, script, destination, cluster)


def _functions(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="duckstat functions", description="List the functions, or search them.")
    parser.add_argument("word", nargs="*", help="parts of a name, topic or description")
    print(catalog.search(" ".join(parser.parse_args(arguments).word)))


def _profile(arguments: Sequence[str]) -> None:
    from duckstat.cli.profiling import profile

    profile(arguments)


def _warm(arguments: Sequence[str]) -> None:
    argparse.ArgumentParser(prog="duckstat warm", description="Compile all functions now.").parse_args(arguments)
    from duckstat.cli.warming import warm

    warm()


def _install(arguments: Sequence[str]) -> None:
    description = "Build a loader for this Python environment, so that any DuckDB client can LOAD duckstat."
    argparse.ArgumentParser(prog="duckstat install", description=description).parse_args(arguments)
    from duckstat.cli.installing import install

    install()


def _uninstall(arguments: Sequence[str]) -> None:
    argparse.ArgumentParser(prog="duckstat uninstall", description="Remove the loader.").parse_args(arguments)
    from duckstat.cli.installing import uninstall

    uninstall()


_COMMANDS = {"functions": _functions, "profile": _profile, "warm": _warm, "install": _install, "uninstall": _uninstall}


@contextmanager
def _saying_when_compiling() -> Iterator[None]:
    """Once for each run of the command."""
    logger = logging.getLogger("duckstat.compiling")

    def say(_: logging.LogRecord) -> bool:
        logger.removeFilter(say)
        print(COMPILING, file=sys.stderr)
        return False

    logger.setLevel(logging.INFO)
    logger.addFilter(say)
    try:
        yield
    finally:
        logger.removeFilter(say)
        logger.setLevel(logging.NOTSET)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    command = _COMMANDS.get(arguments[0] if arguments else "")
    try:
        with nullcontext() if command is _warm else _saying_when_compiling():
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
