"""Describing data

See [the guide](../describing-data.md).
"""
