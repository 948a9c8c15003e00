-- A view that calls duckstat opens only where duckstat is imported. The tables built from it open anywhere.
{{ config(materialized='view') }}

with filled as (
    select * replace (impute(spend, 'median') over (partition by country) as spend)
    from {{ ref('visits') }}
)

select * replace (winsor(spend, 0.01, 0.99) over (partition by country) as spend)
from filled
