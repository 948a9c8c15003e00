"""The oracle is the same query on the same connection."""

import math

from duckstat import distributed
from tests.support import assert_close, without_hashes


def _without_nan(rows):
    return [["NaN" if isinstance(each, float) and math.isnan(each) else each for each in row] for row in rows]


def assert_same(con, client, query, parameters=(), may_be_empty=False, rel=1e-9, abs=1e-12):
    found = distributed.sql(query, parameters, client=client, connection=con)
    expected = con.execute(query, parameters)
    assert [each[:2] for each in found.description] == [each[:2] for each in expected.description]
    rows = expected.fetchall()
    assert rows or may_be_empty
    assert_close(_without_nan(found.fetchall()), without_hashes(_without_nan(rows)), rel, abs)
