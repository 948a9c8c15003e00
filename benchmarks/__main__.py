import sys

from benchmarks import (
    analyses,
    calendars,
    core,
    forecasts,
    hypotheses,
    large,
    learning,
    mixed_models,
    models,
    panels,
    parquet,
    preparing,
    python_aggregates,
    regressions,
    small_groups,
    starting,
    structure,
    sweep,
)
from benchmarks.data import standard
from benchmarks.race import HEADER


def main() -> None:
    data, words = standard(), sys.argv[1:] or [""]
    print(HEADER)
    for module in (
        core,
        parquet,
        starting,
        large,
        preparing,
        hypotheses,
        analyses,
        models,
        regressions,
        panels,
        mixed_models,
        small_groups,
        learning,
        forecasts,
        structure,
        python_aggregates,
    ):
        for race in module.races(data):
            if any(word in race.work for word in words):
                race.run()
    if any(word in "distributed" for word in words):
        large.cluster_race()
    if any(word in "forecasts" for word in words):
        forecasts.report()
    if any(word in "calendars" for word in words):
        calendars.report()
    if any(word in "recommender" for word in words):
        structure.report()
    if any(word in "sweep" for word in words):
        sweep.report([])


if __name__ == "__main__":
    main()
