"""Preparing data

See [the guide](../preparing-data.md).
"""
