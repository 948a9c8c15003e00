"""Baskets and recommendations

The guide is [Recommending](../recommending.md).
"""
