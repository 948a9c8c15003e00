"""Models

A call takes up to 200 predictors, which may make up to 1,000 terms. See [the guide](../modelling.md).
"""
