"""Times contenders for the same work, checks that they agree, and prints rows of a Markdown table."""

import gc
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

Contender = Callable[[], float]  # does the work and returns one number that depends on all of it

HEADER = "| work | duckstat, ms | peer | peer, ms | speed-up | target |\n| --- | --: | --- | --: | --: | --- |"


@dataclass
class SelfTimed:
    """A contender in another process, which gives its answer and its best time."""

    measure: Callable[[], tuple[float, float]]

    def __call__(self) -> float:
        return self.measure()[0]


def best_time(contender: Contender) -> tuple[float, float]:
    """The answer, and the best of 7 runs in seconds. Slow contenders stop after 2 runs and 4 seconds."""
    if isinstance(contender, SelfTimed):
        return contender.measure()
    times: list[float] = []
    while len(times) < 7 and (len(times) < 2 or sum(times) < 4):
        gc.collect()
        start = time.perf_counter()
        answer = float(contender())
        times.append(time.perf_counter() - start)
    return answer, min(times)


@dataclass
class Race:
    work: str
    ours: Contender
    peers: dict[str, Contender]
    targets: dict[str, float] = field(default_factory=dict)  # the least speed-up wanted over a peer
    tolerance: float = 1e-8  # infinite where the peer is a yardstick that computes something else
    floor: Contender | None = None  # the part of the work that is DuckDB's own

    def run(self) -> None:
        answer, seconds = best_time(self.ours)
        label = f"{self.work} | {seconds * 1000:,.0f}"
        if not self.peers and not self.floor:
            print(f"| {label} | | | | |", flush=True)
        for name, peer in (self.peers | ({"floor": self.floor} if self.floor else {})).items():
            theirs, their_seconds = best_time(peer)
            if peer is not self.floor and not math.isclose(answer, theirs, rel_tol=self.tolerance):
                raise SystemExit(f"{self.work}: duckstat gives {answer!r}, but {name} gives {theirs!r}")
            speedup, target = their_seconds / seconds, self.targets.get(name)
            verdict = "" if target is None else f"{target:.2g}x: {'met' if speedup >= target else '**missed**'}"
            print(f"| {label} | {name} | {their_seconds * 1000:,.0f} | {speedup:.2f}x | {verdict} |", flush=True)
            label = "|"
