-- Each day's model quality, and how far its scores have drifted from the first day's.
{{ config(materialized='incremental', unique_key='day') }}

with days as (
    select distinct day from {{ ref('visits') }}
    {% if is_incremental() %}
    where day >= (select max(day) from {{ this }})  -- the last day may have been incomplete
    {% endif %}
)

select
    days.day,
    count(*) filter (visits.day = days.day) as n,
    auc(churned, churn_score) filter (visits.day = days.day) as auc,
    brier_score(churned, churn_score) filter (visits.day = days.day) as brier_score,
    psi(churn_score, visits.day) as drift
from days
join {{ ref('visits') }} as visits on visits.day in (days.day, (select min(day) from {{ ref('visits') }}))
group by days.day
