"""Baskets and recommendations

The guide is [Finding structure](../finding-structure.md#what-sells-together).
"""
