"""Each aggregate gives on a cluster what it gives on one machine."""

import duckdb
import pytest

from duckstat import distributed
from tests.calls import AGGREGATES, NO_REPEATS, SampleCall, load_sample
from tests.distributed.comparing import assert_same
from tests.support import one

OF_DUCKDB = """
    approx_count_distinct(i), arg_max_null(s, i), arg_min_nulls_last(s, i), any_value(i ORDER BY x), bit_and(i),
    bit_xor(i), bool_or(x > 0), corr(i, x), count_if(x > 0), covar_samp(i, x), avg(m), avg(d), fsum(x), kurtosis(x),
    mad(x), median(m), median(d), median(s), product(1 + x / 1e4), quantile_cont(x, [0.1, 0.9]), min(l),
    quantile_disc(x, -0.1), percentile_cont(0.3) WITHIN GROUP (ORDER BY x DESC), regr_r2(x, i), sem(x), skewness(x),
    string_agg(s, '-' ORDER BY i DESC), sum(i::HUGEINT), list(i ORDER BY x NULLS FIRST, i) FILTER (k = 1),
    median(x) FILTER (k = 9), min(['a', 'B', 'c'][p + 1] COLLATE nocase) = 'A'
"""


def test_those_of_duckdb(con, client):
    assert_same(con, client, f"SELECT {OF_DUCKDB} FROM 'parts/*/*.parquet' WHERE i > 0")


def test_an_array_is_its_items(con, client):
    fit = "ols(x, struct_pack(emb := l::FLOAT[2], j), formula := 'emb * j')"
    assert_same(con, client, f"SELECT {fit} FROM 'parts/*/*.parquet'", rel=1e-6, abs=1e-7)


def test_an_unknown_option_is_named(con, client):
    with pytest.raises(duckdb.BinderException, match="mean_ci: no option `confidnce`; did you mean `confidence`"):
        distributed.sql("SELECT mean_ci(x, confidnce := 0.9) FROM 'parts/*/*.parquet'", client=client, connection=con)


@pytest.mark.full
@pytest.mark.parametrize("function", AGGREGATES + NO_REPEATS, ids=lambda function: function.name)
def test_those_of_duckstat(con, client, tmp_path, function):
    load_sample(con)
    con.execute(f"COPY (SELECT *, i % 4 AS part FROM sample) TO '{tmp_path}/t' (FORMAT parquet, PARTITION_BY part)")
    call = SampleCall(function)
    models = {"model": one(con, call.arguments["model"], "")} if "model" in call.arguments else {}
    query = f"SELECT {call.sql(**dict.fromkeys(models, '$model'))} FROM read_parquet('{tmp_path}/t')"
    assert_same(con, client, query, models, rel=1e-6, abs=1e-7)
