"""The bridge to DuckDB's C API. Nothing outside this package calls DuckDB's C functions."""
