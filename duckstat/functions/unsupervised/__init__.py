"""Clusters and factors

The guide is [Finding structure](../finding-structure.md).
"""
