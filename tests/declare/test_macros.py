"""The parser of `sql/`."""

import pytest

from duckstat.declare.macros import parse_macros


def test_a_macro_that_fails_to_parse_is_an_error(tmp_path):
    good = "-- One.\nCREATE MACRO one() AS 1;\n"
    for bad in (
        "CREATE MACRO two() AS 2;\n",
        "-- Two.\nCREATE MACRO two() AS 2\n",
        "-- Two.\nCREATE MACRO two AS 2;\n",
    ):
        (tmp_path / "a.sql").write_text(f"{bad}\n{good}")
        with pytest.raises(ValueError, match="CREATE MACRO two"):
            parse_macros(tmp_path / "a.sql", "a")
