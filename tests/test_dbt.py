"""Builds the example project with real dbt."""

import json
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from sklearn import metrics

from tests.support import ROOT, assert_close, run_python

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 14), reason="no dbt-core for it installs without the network")
UNWANTED = shutil.ignore_patterns("target", "*.duckdb", "dbt_packages", "package-lock.yml")


def dbt(project, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "DO_NOT_TRACK": "1"}
    command = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", *arguments]
    return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True).stdout


def example_project(folder, packages=None):
    """With the package installed by its path, unless `packages` says otherwise."""
    project = shutil.copytree(ROOT / "examples" / "dbt", folder / "examples" / "dbt", ignore=UNWANTED)
    shutil.copytree(ROOT / "dbt_package", folder / "dbt_package")
    if packages is not None:
        (project / "packages.yml").write_text(json.dumps({"packages": packages}))
    dbt(project, "deps")
    return project


def test_the_package_installs_by_git(tmp_path):
    repository = tmp_path / "repository"
    shutil.copytree(ROOT / "dbt_package", repository / "dbt_package")
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-b", "main"], ["add", "."], [*author, "commit", "-m", "Add the package"]):
        subprocess.run(["git", *command], cwd=repository, check=True, capture_output=True)
    source = {"git": repository.as_uri(), "subdirectory": "dbt_package", "revision": "main"}
    assert "ERROR=0" in dbt(example_project(tmp_path, [source]), "build", "--select", "+clean_visits")


def test_copies_of_the_tests_still_work(tmp_path):
    project = example_project(tmp_path, packages=[])
    shutil.copytree(ROOT / "dbt_package" / "macros", project / "tests" / "generic")
    schema = project / "models" / "schema.yml"
    schema.write_text(schema.read_text().replace("duckstat.", ""))
    assert "PASS=8 WARN=0 ERROR=0" in dbt(project, "build", "--select", "+clean_visits")


def test_the_project_builds_twice_and_its_tests_can_fail(tmp_path):
    project = example_project(tmp_path)
    seed = project / "seeds" / "visits.csv"
    visits = pd.read_csv(seed)
    for rows in (visits[:800], visits):  # the second run completes one day and adds another
        rows.to_csv(seed, index=False)
        output = dbt(project, "build")
        assert "Concurrency: 4 threads" in output
        assert "PASS=14 WARN=0 ERROR=0 SKIP=0" in output, output

    without_duckstat = run_python(
        "import duckdb; con = duckdb.connect('shop.duckdb');"
        "print(*con.sql('FROM daily_monitoring ORDER BY day').df().auc, len(con.sql('FROM spend_drivers').fetchall()));"
        "print(*con.sql('FROM running_readout ORDER BY day').df().auc_7_days);"
        "con.sql('FROM clean_visits')",
        cwd=project,
    )
    expected = [metrics.roc_auc_score(day.churned, day.churn_score) for _, day in visits.groupby("day")]
    weeks = [visits[visits.day.isin(sorted(set(visits.day))[: day + 1][-7:])] for day in range(len(expected))]
    of_weeks = [metrics.roc_auc_score(week.churned, week.churn_score) for week in weeks]
    assert_close(list(map(float, without_duckstat.stdout.split())), [*expected, 6.0, *of_weeks])
    assert "does not exist" in without_duckstat.stderr

    schema = project / "models" / "schema.yml"
    strict = schema.read_text().replace("k: 3", "k: 0").replace("at_most: 4", "at_most: 1")
    strict = strict.replace("control: 0.5, treatment: 0.5", "control: 0.8, treatment: 0.2")
    schema.write_text(strict.replace("at_least: 0.6", "at_least: 0.99").replace("at_most: 0.35", "at_most: 0"))
    output = dbt(project, "test")
    assert output.count(" FAIL ") == 5, output


def test_its_tests_fail_on_a_column_without_values(tmp_path):
    project = example_project(tmp_path)
    blank = "select * replace (null::double as spend, null::double as churn_score) from {{ ref('visits') }}"
    (project / "models" / "clean_visits.sql").write_text(blank)
    output = dbt(project, "build", "--select", "+clean_visits")
    assert output.count(" FAIL ") == 5, output


def test_max_drift_takes_text_and_sees_gaps(tmp_path):
    project = example_project(tmp_path)
    (project / "models" / "periods.sql").write_text("""
        select i % 2 as period, 'label ' || i % 7 as same_text, 'label ' || i % (7 + period) as moved_text,
            if(period = 1 and i % 10 < 9, null, i % 97) as gone_missing, if(i % 5 = 0, null, i % 97) as same_gaps
        from range(10000) t(i)
    """)
    names = ("same_text", "moved_text", "gone_missing", "same_gaps")
    columns = [
        {"name": name, "data_tests": [{"duckstat.max_drift": {"arguments": {"period": "period"}}}]} for name in names
    ]
    (project / "models" / "periods.yml").write_text(json.dumps({"models": [{"name": "periods", "columns": columns}]}))
    output = dbt(project, "build", "--select", "periods")
    assert sorted(re.findall(r" FAIL 1 \w+_periods_(\w+)__", output)) == [
        "gone_missing",
        "moved_text",
    ], output
    assert "PASS=3 WARN=0 ERROR=2" in output


def test_no_drift_fails_once_for_each_column_and_group_that_moved(tmp_path):
    project = example_project(tmp_path)
    (project / "models" / "periods.sql").write_text("""
        select i as id, i // 4000 as period, i % 2 as shop, 'label ' || i % 7 as same,
            i % 97 + 50 * period * shop as moved
        from range(12000) t(i)
    """)
    arguments = {"whole": {}, "by_shop": {"by": ["shop"]}, "quiet": {"exclude": ["id", "moved"]}}
    tests = [
        {"duckstat.no_drift": {"name": name, "arguments": {"period": "period", **own}}}
        for name, own in arguments.items()
    ]
    (project / "models" / "periods.yml").write_text(json.dumps({"models": [{"name": "periods", "data_tests": tests}]}))
    output = dbt(project, "build", "--select", "periods")
    assert sorted(re.findall(r" FAIL (\d+ \w+)", output)) == ["2 whole", "3 by_shop"], output
    assert "PASS=2 WARN=0 ERROR=2" in output


def test_no_anomalies_looks_at_each_group_since_a_day(tmp_path):
    project = example_project(tmp_path)
    (project / "models" / "days.sql").write_text("""
        select shop, date '2024-01-01' + i::int as day, 50 + sin(i * i) as clean, null::double as blank,
            clean + 30 * (i = 20)::int as early, clean + 30 * (i = 88 and shop = 1)::int as late
        from range(90) t(i), range(2) s(shop)
    """)
    arguments = {"time": "day", "by": ["shop"], "holidays": "US", "since": "date '2024-03-25'"}
    names = ("clean", "blank", "early", "late")
    columns = [{"name": name, "data_tests": [{"duckstat.no_anomalies": {"arguments": arguments}}]} for name in names]
    (project / "models" / "days.yml").write_text(json.dumps({"models": [{"name": "days", "columns": columns}]}))
    output = dbt(project, "build", "--select", "days")
    assert sorted(re.findall(r" FAIL (\d) duckstat_no_anomalies_days_\w*?(clean|blank|early|late)", output)) == [
        ("1", "late"),
        ("2", "blank"),
    ], output
