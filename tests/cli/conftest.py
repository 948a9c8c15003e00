import pytest

from duckstat.cli import COMPILING, main


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Runs the command in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)

    def run(*arguments):
        status, (out, errors) = main(list(map(str, arguments))), capfd.readouterr()
        return status, out, errors.replace(f"{COMPILING}\n", "")

    return run
