"""Distributions

See [the guide](../distributions.md).
"""
