"""A peer in R, which times itself. It races only if RSCRIPT names an Rscript that has the packages."""

import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.data import Data
from benchmarks.race import Contender, SelfTimed

_TIMING = """
times <- c()
while (length(times) < 7 && (length(times) < 2 || sum(times) < 4)) times <- c(times, system.time(answer <- run())[3])
cat(sprintf("%.17g", c(answer, min(times))))
"""


def peer_in_r(package: str, data: Data, code: str, setup: str = "") -> dict[str, Contender]:
    """The code sees the data's numbers as the data frame d, and gives the answer."""

    def measure() -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as folder:
            for name, values in data.columns.items():
                values.astype(float).tofile(Path(folder, name))
            columns = (f"{name} = readBin('{name}', double(), {len(each)})" for name, each in data.columns.items())
            script = f"library({package})\nd <- data.frame({', '.join(columns)})\n{setup}\nrun <- function() {{{code}}}"
            Path(folder, "race.R").write_text(script + _TIMING)
            done = subprocess.run([os.environ["RSCRIPT"], "race.R"], cwd=folder, capture_output=True, check=True)
        answer, seconds = map(float, done.stdout.split()[-2:])
        return answer, seconds

    return {package: SelfTimed(measure)} if "RSCRIPT" in os.environ else {}
