with tests as (
    select country, ab_test(spend, arm, covariate := earlier_spend, baseline := 'control') as test
    from {{ ref('clean_visits') }}
    group by country
)

select country, test.n, test.lift, test.lift_ci_low, test.lift_ci_high, p_adjust(test.p_value) over () as p_adjusted
from tests
