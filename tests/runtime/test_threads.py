"""Work on threads."""

import threading

import pytest

from duckstat.runtime.threads import Interrupted, checking_with, map_on_threads


def test_work_that_cannot_look_for_an_interrupt_is_left_behind():
    started, release = threading.Event(), threading.Event()

    def check():
        if started.is_set():
            raise Interrupted

    with checking_with(check), pytest.raises(Interrupted):
        map_on_threads(lambda _: (started.set(), release.wait()), [0], threads=1)
    release.set()
