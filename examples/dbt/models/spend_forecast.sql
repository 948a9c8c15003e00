-- Each country's spend in the coming week.
with daily as (
    select country, day, sum(spend) as spend from {{ ref('visits') }} group by country, day
)

select country, unnest(auto_forecast(spend, day, 7), recursive := true)
from daily
group by country
