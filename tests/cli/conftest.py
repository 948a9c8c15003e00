import pytest

from duckstat.cli import main


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Runs the command in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return main(list(map(str, arguments))), *capfd.readouterr()

    return run
