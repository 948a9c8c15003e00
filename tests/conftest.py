import pytest

import duckstat

pytest.register_assert_rewrite("tests.support")


@pytest.fixture
def con():
    with duckstat.connect() as connection:
        yield connection
