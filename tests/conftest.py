import importlib.util
import re
import signal

import pytest

import duckstat
from duckstat.engine.api import capi

pytest.register_assert_rewrite("tests.support")

# A shell's background job ignores Ctrl-C, and so would every script that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if "catboost" in item.name and not importlib.util.find_spec("catboost"):
        pytest.skip("CatBoost has no wheel for this Python")


@pytest.fixture
def con():
    with duckstat.connect(config={"autoinstall_known_extensions": False}) as connection:
        yield connection


@pytest.fixture(autouse=True)
def no_error_names_a_python_exception(request, monkeypatch):
    """duckstat words each error that it foresees. One that shows Python's own is a fault, in whichever test."""
    messages, set_error = [], capi.set_error

    def note(slot, code, message):
        messages.append(message)
        set_error(slot, code, message)

    monkeypatch.setattr(capi, "set_error", note)
    yield
    if not request.node.get_closest_marker("raises_in_python"):
        assert not [each for each in messages if re.search(r"\b([A-Z]\w+(Error|Exception|Warning)|Arrow\w+):", each)]
