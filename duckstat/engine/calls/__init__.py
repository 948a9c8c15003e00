"""The life of a call: binding, reading its arguments, its callbacks, and writing its results."""
