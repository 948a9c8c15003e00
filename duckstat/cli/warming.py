"""`duckstat warm`: compiling everything ahead.

A kernel has one form. A function of arrays is compiled for the types that it is given, so queries have to reach it.
"""

import time
from pathlib import Path

import duckstat
from duckstat.cli.catalog import public_functions
from duckstat.cli.errors import UserError
from duckstat.engine.catalog import import_all
from duckstat.progress import showing_progress
from duckstat.runtime import cache
from duckstat.runtime.jit import Kernel


def _queries() -> list[str]:
    examples = [each.example for each in public_functions() if each.module.startswith("duckstat.functions.")]
    return examples + Path(__file__).with_suffix(".sql").read_text("utf-8").split("\n\n")


def warm() -> None:
    if (folder := cache.writable_folder()) is None:
        raise UserError(f"cannot write to {cache.folders()[-1]}. Set NUMBA_CACHE_DIR to a folder that can be written.")
    print("Compiling all functions. The first time, this takes a minute or two.", flush=True)
    import_all()
    start = time.monotonic()
    queries = _queries()
    done = 0
    with (
        duckstat.connect(config={"autoinstall_known_extensions": False}) as con,
        showing_progress(lambda: done / (len(queries) + len(Kernel.all))),
    ):
        con.execute("SET enable_progress_bar = false")
        for query in queries:
            con.execute(query).fetchall()
            done += 1
        for kernel in list(Kernel.all):
            kernel.machine_code()
            done += 1
    print(f"Done in {time.monotonic() - start:.0f} s. The compiled code is in {folder}")
