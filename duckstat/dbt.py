"""A dbt-duckdb plugin. In `profiles.yml`: `plugins: [{module: duckstat.dbt}]`."""

import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin

import duckstat


class Plugin(BasePlugin):
    """dbt imports its plugins before it connects, and the import is what adds the functions."""

    def configure_connection(self, conn: duckdb.DuckDBPyConnection) -> None:
        duckstat.register(conn)
