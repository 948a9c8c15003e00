import pytest

from tests.support import connect


@pytest.fixture(scope="session")
def database():
    with connect() as connection:
        yield connection


@pytest.fixture
def con(database):
    """An empty catalog in a shared database, which is ten times as quick as a new one."""
    with database.cursor() as cursor:
        yield cursor.execute("ATTACH ':memory:' AS scratch; USE scratch")
    database.execute("DETACH scratch")
    for setting in ("threads", "memory_limit", "TimeZone", "default_order", "default_null_order"):
        database.execute(f"RESET GLOBAL {setting}")
