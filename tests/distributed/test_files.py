"""Workers read the files that one machine reads, and see the same columns in them."""

import os

import pytest

from duckstat import distributed
from tests.distributed.comparing import assert_same


@pytest.mark.parametrize("place", [".", "year=2024", "a[1] *"])
@pytest.mark.parametrize(
    "table",
    [
        "'t.parquet'",
        "'link/../t.parquet'",
        "'link/../[t].parquet'",
        "read_parquet('t.parquet', hive_partitioning = true)",
        "read_parquet(['par*', 't.parquet'], allow_empty = true)",
        "read_parquet(['u.parquet', 't.parquet'], union_by_name = getvariable('yes'))",
    ],
)
def test_a_relative_path_means_what_it_does_here(con, client, monkeypatch, place, table):
    monkeypatch.chdir(place)
    con.execute("SET VARIABLE yes = true")
    assert_same(con, client, f"SELECT year, count(*), min(i), avg(x) FROM {table} GROUP BY ALL ORDER BY ALL")


@pytest.mark.parametrize("setting", ["file_search_path", "home_directory"])
def test_a_setting_may_say_where_the_files_are(con, client, monkeypatch, setting):
    monkeypatch.chdir("deep")
    con.execute(f"SET {setting} = '../far'")
    path = "~/t.parquet" if setting == "home_directory" else "t.parquet"
    assert_same(con, client, f"SELECT min(i) FROM '{path}'")


@pytest.mark.parametrize(
    "table",
    [
        "read_parquet('{}/parts', filename = true)",
        "read_parquet('{}/parts', filename = 'source')",
        "read_parquet('{}/parts', filename = true) f(j, i)",
        "read_parquet('{}/named')",
    ],
)
def test_partitions_that_where_skips_do_not_shift_the_pieces(con, client, folder, table):
    query = f"SELECT p, count(*), sum(i) FROM {table.format(folder)} WHERE p > 0 GROUP BY p ORDER BY p"
    assert_same(con, client, query)


@pytest.mark.parametrize(
    ("place", "query"),
    [
        ("far", "SELECT filename, min(i) FROM 't.parquet' GROUP BY ALL"),
        ("far", "SELECT max(filename.upper()) FROM 't.parquet'"),
        ("far", "SELECT max(f) FROM read_parquet('t.parquet', filename = true) f"),
        ("year=2024", "SELECT year, p, count(*) FROM 'parts/*/*.parquet' GROUP BY ALL ORDER BY ALL"),
    ],
)
def test_columns_from_relative_paths_need_workers_in_the_same_folder(con, client, monkeypatch, place, query):
    """The workers' own folder has other files at the same relative paths."""
    [before] = set(client.run(os.getcwd).values())
    try:
        client.run(os.chdir, os.getcwd())
        monkeypatch.chdir(place)
        with pytest.raises(distributed.CannotSplit, match=f"Start the workers in .*{place}") as refusal:
            distributed.sql(query, client=client, connection=con)
        assert ("absolute paths" in str(refusal.value)) == ("=" not in place)
        client.run(os.chdir, os.getcwd())
        assert_same(con, client, query)
    finally:
        client.run(os.chdir, before)


def test_a_collation_does_not_make_two_paths_one(con, client, tmp_path):
    for name, rows in (("e", 20_000), ("é", 9_000)):
        con.execute(f"COPY (FROM range({rows}) r(i)) TO '{tmp_path}/{name}.parquet' (ROW_GROUP_SIZE 2048)")
    con.execute("SET default_collation = 'noaccent'")
    for option in ("false", "true"):
        assert_same(con, client, f"SELECT count(*), sum(i) FROM read_parquet('{tmp_path}', filename = {option})")
