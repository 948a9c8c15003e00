-- The A/B test on all days so far, and the AUC of the last seven, from the daily states alone.
{{ config(materialized='table') }}

select day, test.estimate, test.ci_low, test.ci_high, test.p_value, auc_7_days
from (
    select
        day,
        finish(merge_states(spend_test) over (order by day)) as test,
        finish(merge_states(churn_auc) over (order by day range interval 6 days preceding)) as auc_7_days
    from {{ ref('daily_states') }}
)
