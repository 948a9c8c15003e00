"""How Python code is compiled, spread over threads and stopped. It knows nothing of statistics or DuckDB."""
