"""DuckDB's C API: its functions, types and vectors."""
