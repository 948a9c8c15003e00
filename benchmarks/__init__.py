"""duckstat against its peers: `python -m benchmarks [WORD ...]` runs the races whose names hold a word."""
