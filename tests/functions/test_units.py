"""A change of units changes a result only as it must, or at the ends of DOUBLE makes it NULL.

How each number in a result depends on the units is read off two small changes. All are powers of 2, and so exact.
"""

import math

import pytest

from tests.calls import AGGREGATES, LEARNERS, NUMBERS, load_sample, over
from tests.support import connect, one

# A penalty, a fixed offset or a bound on the exponent ties these to their units.
TIED_TO_UNITS = {"ridge", "lasso", "elastic_net", "yeo_johnson_fit", "boxcox_fit", "geometric_return"}
MEASURING = [each for each in AGGREGATES if each.name not in {*TIED_TO_UNITS, *LEARNERS}]  # whose figures are in a BLOB


@pytest.fixture(scope="module")
def con():
    with connect() as connection:
        load_sample(connection)
        yield connection


def numbers_by_path(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: leaf for name, item in items for key, leaf in numbers_by_path(item, f"{path}.{name}").items()}
    return {path: value} if isinstance(value, float) else {}


def result(con, call, template):
    measured = [name for name in NUMBERS if name != call.options.get("weight")]
    source = call.replacing(template, measured)
    return numbers_by_path(one(con, call.fitted_on(source), source))


@over(MEASURING)
def test_scaling(con, call):
    if call.name == "mixed":
        call.options.pop("family", None)  # counts have no units
    plain, doubled, eighth = (result(con, call, f"{{}} * {factor}") for factor in (1, 2, 0.125))
    powers = {
        path: power
        for path, value in plain.items()
        for power in (-1, 0, 1, 2)
        if abs(value) > 1e-9
        and math.isclose(doubled[path], value * 2.0**power)
        and math.isclose(eighth[path], value / 8.0**power)
    }
    for exponent in (-1000, -565, -535, -520, -270, -100, -30, 30, 100, 250, 500, 503, 506, 512, 1000, 1016):
        scaled = result(con, call, f"{{}} * pow(2, {exponent})")
        for path, power in powers.items():
            is_representable = abs(math.log2(abs(plain[path])) + power * exponent) < 1000
            if math.isinf(plain[path]) or (is_representable and (path in scaled or abs(exponent) <= 100)):
                expected = math.ldexp(plain[path], power * exponent)
                assert scaled.get(path, expected if math.isinf(expected) else None) == pytest.approx(
                    expected, rel=1e-6, abs=0
                ), (path, exponent)


@over([each for each in MEASURING if each.name != "glm"])  # a count has a true 0
def test_shifting(con, call):
    if call.name == "mixed":
        call.options.pop("family", None)
    plain, near, further, far = (result(con, call, f"{{}} + {offset}") for offset in (0, 64, 1024, 2**32))
    for path, value in plain.items():
        if path.startswith(".contribution_sds") and path not in far:  # an interaction's may be lost, and is then NULL
            continue
        for share in (0, 1):
            if math.isclose(near[path], value + 64 * share) and math.isclose(further[path], value + 1024 * share):
                rel = 1e-12 if share else 1e-5 if path.startswith(".covariance_root") else 1e-6
                assert far.get(path) == pytest.approx(value + 2**32 * share, rel=rel), path
