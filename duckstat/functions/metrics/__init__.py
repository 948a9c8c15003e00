"""Metrics

See [the guide](../judging-predictions.md).
"""
