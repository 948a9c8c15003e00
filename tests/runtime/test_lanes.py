"""Rows are picked by other instructions on each kind of processor."""

import json

import llvmlite.binding as llvm
import numpy as np
import pytest
from scipy import stats

from tests.support import OFFLINE, assert_close, run_python

ROWS = 200_003  # enough for quantiles without a copy, and no multiple of the lanes
SCRIPT = f"""
import json, duckstat, numpy as np, pyarrow as pa
x, arm = np.load('rows.npy')
con = duckstat.connect(config={OFFLINE})
con.from_arrow(pa.table({{'x': x, 'arm': arm}})).create('t')
print(json.dumps(con.sql('SELECT ttest(x, arm).statistic, quantiles(x, [0.25, 0.9]) FROM t').fetchall()[0]))
"""


@pytest.mark.parametrize("processor", ["generic", "x86-64-v3"])
def test_gaps_labels_and_quantiles(tmp_path, processor):
    if processor == "x86-64-v3" and not llvm.get_host_cpu_features().get("avx2"):
        pytest.skip("this processor lacks AVX2")
    random = np.random.default_rng(0)
    x = np.where(random.random(ROWS) < 0.4, np.nan, random.normal(size=ROWS))
    arm = random.integers(0, 2, ROWS)
    np.save(tmp_path / "rows.npy", [x, arm])
    settings = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    result = run_python(SCRIPT, env=settings, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    test = stats.ttest_ind(x[arm == 1], x[arm == 0], equal_var=False, nan_policy="omit")
    assert_close(json.loads(result.stdout), [test.statistic, np.nanquantile(x, [0.25, 0.9])], rel=1e-9)
