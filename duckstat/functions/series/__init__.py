"""Time series

Functions take `(y, time)` and need no `ORDER BY`. The step between times is found from the data, and an absent row or a
NULL is a gap. See [the guide](../forecasting.md).
"""
