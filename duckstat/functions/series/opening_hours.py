"""The times of the week that occur in a series with several steps a day."""

import numpy as np

_CHANCE = 0.05  # the share of the closed times that may have been missing by chance alone
_MONDAY_TO_FRIDAY = 0b1110011
_RARE_SHARE_OF_WEEKS = 0.1
_USUAL_SHARE_OF_WEEKS = 0.75
_RECENT_DAYS = 28


def weekdays_in(mask: int) -> np.ndarray:
    """Each as the remainder of its days since 1970 by 7, so 0 is Thursday."""
    return np.array([day for day in range(7) if mask >> day & 1])


def count_weekdays(days: np.ndarray, mask: int) -> np.ndarray:
    """How many of those weekdays there are from 1970 up to each day."""
    return days // 7 * mask.bit_count() + np.searchsorted(weekdays_in(mask), days % 7)


def open_weekdays(days: np.ndarray) -> int | None:
    """A bit for each weekday that occurs among some distinct days, if more than chance explains that others do not."""
    mask = int(np.bitwise_or.reduce(1 << days % 7))
    if mask.bit_count() in (1, 7):
        return None
    chance = (mask.bit_count() / 7) ** len(days)
    if np.ptp(count_weekdays(days, mask)) < 1.25 * len(days):  # nearly all of them occur
        return mask if chance < 0.02 or (mask == _MONDAY_TO_FRIDAY and len(days) > 5) else None
    return mask if chance < (0.001 if mask.bit_count() >= 5 else 1e-6) else None


def is_on_rare_weekday(days: np.ndarray, day_of_last_value: int) -> np.ndarray:
    """Whether each of some days is on a weekday that is nearly always closed, while the others are mostly open.

    A weekday that was open lately, or has a coming row, may have opened for good.
    """
    distinct = np.unique(days)
    passed = np.bincount(np.arange(distinct[0], distinct[-1] + 1) % 7, minlength=7)
    shares = np.bincount(distinct % 7, minlength=7) / np.maximum(passed, 1)
    is_rare = shares <= _RARE_SHARE_OF_WEEKS
    if np.count_nonzero(~is_rare) < 2 or shares[~is_rare].min() < _USUAL_SHARE_OF_WEEKS:
        return np.zeros(len(days), bool)
    is_rare[distinct[distinct > day_of_last_value - _RECENT_DAYS] % 7] = False
    return is_rare[days % 7]


def _without_closed(is_open: np.ndarray, seen: np.ndarray, passed: np.ndarray) -> np.ndarray:
    """Close the open times that were never seen, if they have passed too often for that to be chance."""
    is_unseen = is_open & (seen == 0)
    if not is_unseen.any() or (times_passed := passed[is_unseen].min()) < 2:
        return is_open
    expected = passed[is_open & ~is_unseen].sum()
    missing_share = (expected - seen.sum() + 1) / (expected + 2)
    is_closed = is_open.sum() * missing_share**times_passed < _CHANCE * is_unseen.sum()
    return is_open & ~is_unseen if is_closed else is_open


def open_steps(steps: np.ndarray, in_a_day: int) -> np.ndarray:
    """Whether each step of the week occurs, with a row for each weekday. `steps` are counted from 1970."""
    in_a_week = 7 * in_a_day
    seen = np.bincount(steps % in_a_week, minlength=in_a_week).reshape(7, in_a_day)
    every = np.arange(in_a_week).reshape(seen.shape)
    passed = (steps[-1] - every) // in_a_week - (steps[0] - 1 - every) // in_a_week

    mask = open_weekdays(np.unique(steps // in_a_day))
    is_open_day = np.isin(np.arange(7), weekdays_in(mask or 127))
    is_open_time = _without_closed(np.ones(in_a_day, bool), seen.sum(axis=0), passed[is_open_day].sum(axis=0))
    return _without_closed(np.outer(is_open_day, is_open_time), seen, passed)  # as on a short Saturday
