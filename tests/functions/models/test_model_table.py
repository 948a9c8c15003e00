import re

import pytest

from tests.r import load_data, r
from tests.support import assert_close, one

MODELS = "ols(mpg, t, formula := 'wt'), ols(mpg, t, formula := 'wt + I(hp^2) | cyl', se := 'hc1')"


def test_text_has_rs_figures(con):
    load_data(con, "mtcars")
    lines = one(con, f"model_table({MODELS})").splitlines()
    place = next(number for number, line in enumerate(lines) if line.startswith("wt"))
    found = [[float(each) for each in re.findall(r"-?[\d.]+", line)] for line in lines[place : place + 2]]
    code = "a <- lm(mpg ~ wt, d); b <- lm(mpg ~ wt + I(hp^2) + factor(cyl), d); "
    code += "c(coef(a)[2], coef(b)[2], sqrt(vcov(a)[2, 2]), sqrt(vcovHC(b, 'HC1')[2, 2]))"
    assert_close(found, r("mtcars", code, 2), rel=1e-3)
    assert lines[place].count("***") == 2
    assert [line.split() for line in lines if line.startswith(("cyl", "n "))] == [
        ["cyl", "absorbed"],
        ["n", "32", "32"],
    ]


@pytest.mark.parametrize(
    ("format", "escaped", "separator"),
    [
        ("markdown", r"k=a\|\<b\>\&\_\\x", r"(?<!\\)\|"),
        ("latex", r"k=a\textbar{}$<$b$>$\&\_\textbackslash{}x", r"(?<!\\)&"),
    ],
)
def test_a_levels_text_stays_text(con, format, escaped, separator):
    rows = r"(SELECT sin(i) AS y, ['0', 'a|<b>&_\x'][i % 2 + 1] AS k FROM range(9) r(i))"
    table = one(con, f"model_table(ols(y, {{k: k}}), ridge(y, {{k: k}}), format := '{format}')", rows)
    assert escaped in table
    assert len({len(re.findall(separator, line)) for line in table.splitlines()} - {0}) == 1
