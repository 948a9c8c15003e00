"""The small DuckDB extension that starts Python and imports duckstat, for `LOAD` in any client."""
