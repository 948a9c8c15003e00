"""Machine learning

A numeric `y` makes a regression, and BOOLEAN, text or ENUM a classifier. Score with `predict` and `predict_proba`. If a
group cannot be fitted, its model's `note` says why, and it predicts NULL. See [the guide](../machine-learning.md).
"""
