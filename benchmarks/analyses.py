"""Explaining a change, and the functions of a whole row, from Parquet with text labels and gaps."""

import itertools
import math
import tempfile
from collections.abc import Iterator

import duckstat
from benchmarks.data import Data
from benchmarks.race import Contender, Race

_LEVELS = [2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 10, 10, 12, 12, 15, 20, 25, 30, 50]


def _draw(column: int, values: int) -> str:
    return f"hash(64 * i + {column}) % {values}"


def _label(column: int, levels: int) -> str:
    return f"if({_draw(column, 997)} = 0, NULL, 'level ' || {_draw(column, levels)}) AS c{column}"


def races(_: Data) -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as folder, duckstat.connect() as con:
        made = set()

        def on_file(name: str, rows: int, columns: list[str], query: str) -> Contender:
            """The file is written only if a race needs it."""

            def run() -> float:
                if name not in made:
                    path = f"{folder}/{name}.parquet"
                    con.sql(f"SELECT {', '.join(columns)} FROM range({rows}) t(i)").write_parquet(path)
                    con.read_parquet(path).create_view(name)
                    made.add(name)
                return len(con.execute(query).fetchall())

            return run

        names = [f"c{column}" for column in range(len(_LEVELS))]
        columns = [*itertools.starmap(_label, enumerate(_LEVELS)), f"{_draw(62, 2)} AS period"]
        columns.append(f"{_draw(63, 1000)} * if(period = 1 AND c6 = 'level 1' AND c9 = 'level 2', 0.8, 1)::DOUBLE AS x")
        sets = ", ".join(f"(period, {a}, {b})" for a, b in itertools.combinations(names, 2))
        ours, theirs = (
            on_file("events", 10_000_000, columns, query)
            for query in (
                f"SELECT explain_change(x, period, struct_pack({', '.join(names)})) FROM events",
                f"SELECT sum(x) FROM events GROUP BY GROUPING SETS ({sets})",
            )
        )
        yield Race("explain_change, 20 dimensions", ours, {"GROUPING SETS": theirs}, {"GROUPING SETS": 5}, math.inf)

        numbers = [
            f"nullif({_draw(column, 10**6)} / 7, 0) ** {1 + column % 2 * 4} AS c{column}" for column in range(20, 50)
        ]
        columns = [*itertools.starmap(_label, enumerate(_LEVELS)), *numbers, f"{_draw(62, 2)} AS period"]
        peers = {"SUMMARIZE": on_file("wide", 1_000_000, columns, "SUMMARIZE wide")}
        row = "struct_pack(*COLUMNS('c[0-9]+'))"
        for call in (f"drift({row}, period)", f"table_one({row}, period)", f"associations({row})"):
            name = call.partition("(")[0]
            ours = on_file("wide", 1_000_000, columns, f"SELECT {call} FROM wide")
            yield Race(
                f"{name}, 50 columns of 1M rows",
                ours,
                peers,
                {} if name == "associations" else {"SUMMARIZE": 1},
                math.inf,
            )
