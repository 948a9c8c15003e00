"""Seeded queries, on seeded connections, give one machine's answer or are refused."""

import random

import duckdb
import pytest

from duckstat import distributed
from duckstat.distributed import cluster
from tests.distributed.comparing import assert_same
from tests.support import connect

ALWAYS = """
    SET VARIABLE n = 3; SET VARIABLE yes = true; SET VARIABLE day = '2021-02-03'; SET VARIABLE names = ['a', 'it''s'];
    CREATE SCHEMA other; CREATE TYPE mood AS ENUM ('a', 'A', 'b');
    CREATE MACRO total(i) AS sum(i.abs()); CREATE MACRO scaled(x, k := 2) AS sum(x * k);
    CREATE MACRO field(st) AS max(st.a); CREATE MACRO typed(x DOUBLE) AS sum(x); CREATE MACRO twice(x) AS 2 * x;
    CREATE MACRO shifted(x) AS max(list_transform([1], lambda j: j + x)); CREATE MACRO nested(j) AS total(j + 1);
    CREATE MACRO looked_up(x) AS x + (SELECT max(i) FROM range(5) r(i));
"""
SET_UPS = """
    SET TimeZone = 'America/Santiago'
    SET Calendar = 'japanese'
    SET integer_division = true
    SET error_on_division_by_zero = false
    SET ieee_floating_point_ops = false
    SET default_collation = 'nocase'
    SET default_collation = 'noaccent'
    SET default_order = 'DESC'
    SET default_null_order = 'NULLS_FIRST'
    SET regex_match_operator_semantics = 'full'
    SET old_implicit_casting = true
    SET legacy_disable_null_type = true
    SET preserve_identifier_case = 'uppercase'
    SET preserve_insertion_order = false
    SET lambda_syntax = 'ENABLE_SINGLE_ARROW'
    SET dialect_compatibility_mode = 'spark'
    SET enable_optimizer = false
    SET file_search_path = 'far'
    SET search_path = 'other,main'
    SET VARIABLE n = 2.5
    CREATE TEMP MACRO total(i) AS sum(-i)
    CREATE MACRO other.total(i) AS min(i)
    CREATE MACRO other.twice(i) AS 3 * i
    CREATE OR REPLACE MACRO typed(x INTEGER) AS min(x), (x DOUBLE) AS max(x)
    CREATE MACRO abs(x) AS x + 1
    CREATE MACRO ln(x) AS x / 1e4
    CREATE MACRO "max"(x) AS system.main.min(x)
    CREATE MACRO list_contains(a, b) AS true
    CREATE VIEW "t.parquet" AS FROM read_parquet('t.parquet') WHERE i < 50
    CREATE TEMP MACRO read_parquet(path) AS TABLE FROM parquet_scan(path) WHERE i < 50
""".strip().splitlines()
FOLDERS = [".", ".", "year=2024", "a[1] *"]
TABLES = """
    't.parquet'
    't.parquet' AS f
    './deep/../t.parquet'
    'link/../t.parquet'
    'link/../[t].parquet'
    '../cluster*/t.parquet'
    '{folder}/year=2024/t.parquet'
    'file://{folder}/t.parquet'
    'parts/*/*.parquet'
    'named/**/*.parquet' f
    read_parquet('parts')
    read_parquet('parts/', hive_partitioning = true, hive_types = {{p: 'VARCHAR'}})
    read_parquet('{folder}/parts', filename = true)
    read_parquet('{folder}/named', filename := 'source') f
    read_parquet('{folder}/parts', filename = true, file_row_number = true) f(j, i)
    read_parquet('t.parquet', hive_partitioning = true, file_row_number = true)
    read_parquet('t.parquet') f(x, k, j, p, year, i)
    read_parquet(['t.parquet', 'empty.parquet', './t.parquet', 't.parquet'])
    read_parquet(['u.parquet', 't.parquet'], union_by_name = getvariable('yes'))
    parquet_scan(['par*', 't.parquet'], allow_empty = true)
""".strip().splitlines()
KEYS = """
    k | p | year | st.a | st | l | j % 3 | j / 25 | k // (p - 1) | k + getvariable('n') | k * $n | abs(k - 3) | twice(k)
    hour(t) // 6 | year(t) | t::DATE > d | d > getvariable('day') | s ~ 't' | s < 'b' | s = 'a' | s IS NULL | 'one'
    TRY_CAST(s AS mood) | list_sort([x > 0, true]) | current_date > d | (k, p) | NULL | j.sign()
    parse_filename(filename) | file_row_number % 2 | list_transform(l, lambda k: k + p) | {Ab: k}
"""
AGGREGATES = """
    count(*) | sum(i) | sum(j) | avg(x) | sum(m) | max(d) | max(t)::VARCHAR | min(year) | median(j) | k.sum() | max(st)
    count(x) FILTER (s = 'a') | lower(strip_accents(max(s))) | list(i ORDER BY x, i)[:3] | first(j ORDER BY i)
    sum(i // k) | sum(j / 7) | max(x / k) | sum(k) + getvariable('n') | arg_max(j, i)
    string_agg(k, '-' ORDER BY i, k)[:9]
    total(j) | other.total(j) | scaled(j) | scaled(j, k := p) | scaled(k, 5) | field({a: j}) | typed(j) | shifted(j)
    nested(k) | looked_up(sum(k)) | twice(sum(k)) | geomean(i + 1) | weighted_avg(j, k) | sum(abs(j)) | max(filename)
    mean_ci(x).n | ttest(x, i % 2).p_value | quantiles(j, [0.1, 0.5]) | ols(x, struct_pack(i, j)).r2
    max(s COLLATE nocase) = 'IT''S' | [k + 1 FOR k IN [min(k)]] | approx_count_distinct(s) | max(len(f::VARCHAR))
"""
CONDITIONS = """
    true | p::INTEGER = 1 | p::INTEGER > 0 AND i > 99 | x > 0 | s = 'a' | s IN getvariable('names') | year = 2011
    i > 1e6 | t < '2020-06-01' | j | s LIKE 'E%' | i % k = 0 | d < now() | k < $n
"""
ALIASES = ["a", "b", "c", "e", "g", "i", "j", "k", "st", "f", "filename", "current_date"]


def _choices(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(" | ")]


def random_query(rng, folder):
    keys = rng.sample(_choices(KEYS), rng.choice([0, 1, 1, 2]))
    aggregates = rng.sample(_choices(AGGREGATES), rng.choice([1, 1, 2]))
    aliases = rng.sample(ALIASES, len(keys + aggregates))
    items = [f'{each} AS "{alias}"' for each, alias in zip(keys + aggregates, aliases, strict=True)]
    if rng.random() < 0.2:
        items.append(f'"{rng.choice(aliases)}" IS NULL')
    query = f"SELECT {', '.join(items)} FROM {rng.choice(TABLES).format(folder=folder)}"
    query += f" WHERE {rng.choice(_choices(CONDITIONS))}"
    if keys:
        groups = [rng.choice([key, str(place + 1), f'"{aliases[place]}"']) for place, key in enumerate(keys)]
        query += f" GROUP BY {rng.choice(['ALL', ', '.join(groups)])}"
    if rng.random() < 0.3:
        query += f" HAVING {rng.choice(['count(*) > 300', 'sum(j) < 0', f'{aliases[0]} IS NOT NULL'])}"
    return f"{query} ORDER BY ALL {rng.choice(['', '', 'LIMIT 2'])}"


def is_answered(seed, folder, client, monkeypatch):
    """Queries are drawn until one machine can run one."""
    rng = random.Random(seed)
    monkeypatch.chdir(folder / rng.choice(FOLDERS))
    monkeypatch.setattr(cluster, "_MANY_GROUPS", rng.choice([1, 20_000]))
    with connect() as con:
        con.execute(ALWAYS)
        set_up = ";".join(rng.sample(SET_UPS, 2))
        con.execute(set_up)
        while True:
            query = random_query(rng, folder)
            try:
                con.execute(query).fetchall()
                break
            except duckdb.Error:
                continue
        print(seed, set_up, query, sep="\n")
        try:
            assert_same(con, client, query, may_be_empty=True)
        except distributed.CannotSplit:
            return False
        return True


@pytest.mark.parametrize("first", [0, *(pytest.param(first, marks=pytest.mark.full) for first in range(40, 1000, 40))])
def test_random_queries_agree_or_are_refused(first, folder, client, monkeypatch):
    answered = [is_answered(seed, folder, client, monkeypatch) for seed in range(first, first + 40)]
    assert sum(answered) >= 15
