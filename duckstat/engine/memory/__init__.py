"""The memory that calls hold, counted against `memory_limit`."""
