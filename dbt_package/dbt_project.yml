name: duckstat
require-dbt-version: ">=1.11.0"
