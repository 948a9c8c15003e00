-- What each day's rows add to an A/B test and to an AUC. Only new rows are read.
{{ config(materialized='incremental', unique_key='day') }}

select
    day,
    ab_test_state(spend, arm, covariate := earlier_spend) as spend_test,
    auc_state(churned, churn_score) as churn_auc
from {{ ref('visits') }}
{% if is_incremental() %}
where day >= (select max(day) from {{ this }})  -- the last day may have been incomplete
{% endif %}
group by day
