"""Testing hypotheses

See [the guide](../testing-hypotheses.md).
"""
