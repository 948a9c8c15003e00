"""Dates that are written as whole numbers, such as 202312. They are refused, since 202313 would come next."""

import numpy as np

from duckstat.declare import WrongCall

_FORMATS = ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
_IF_A_COUNT = "If it is a plain count, subtract its first value."


def _are_between(values: np.ndarray, low: int, high: int) -> bool:
    return bool(values.min() >= low and values.max() <= high)


def _refuse_whole_dates(times: np.ndarray) -> None:
    for pairs, format in enumerate(_FORMATS):
        if not 1900_00_00 * 100**pairs < times[0] < 2101_00_00 * 100**pairs:
            continue
        dates = times // 100**pairs
        has_hours = not pairs or _are_between(times // 100 ** (pairs - 1) % 100, 0, 23)
        if has_hours and _are_between(dates // 100 % 100, 1, 12) and _are_between(dates % 100, 1, 31):
            raise WrongCall(
                f"time is {times[0]}, which seems to be a date. Convert it: strptime(time::VARCHAR, '{format}')."
            )


def _conversion(divisor: int, last_part: int) -> str:
    if divisor == 1000:
        return "For days of the year, write strptime(time::VARCHAR, '%Y%j')."
    if last_part <= 4:
        quarters = f"For quarters, write make_date(time // {divisor}, 3 * (time % {divisor}) - 2, 1)."
        return quarters if divisor == 10 else f"{quarters} {_conversion(divisor, 12)}"
    if last_part <= 12:
        return "For months, write make_date(time // 100, time % 100, 1)."
    weeks = "For ISO weeks, write strptime(time || '1', '%G%V%u')."
    count = f"{last_part} * (time // 100) + time % 100, with period := {last_part}"
    return weeks if last_part >= 52 else f"{weeks} For {last_part} periods a year, write {count}."


def refuse_dates_as_numbers(times: np.ndarray) -> None:
    """The times are in order. After the year, the digits may also count quarters, weeks, days or other periods."""
    _refuse_whole_dates(times)
    for divisor, most in ((10, 4), (100, 53), (1000, 366)):
        if not 1900 * divisor < times[0] < times[-1] < 2101 * divisor:
            continue
        years, parts = np.divmod(times, divisor)
        if _are_between(parts, 1, most) and np.ptp(parts) and (years[0] < years[-1] or divisor == 100):
            advice = _conversion(divisor, int(parts.max()))
            raise WrongCall(f"time is {times[0]}, which seems to be a year and a part of it. {advice} {_IF_A_COUNT}")
