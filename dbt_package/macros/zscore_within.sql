{# Fails for each row more than `at_most` standard deviations from its group's mean, or in a group without values. #}
{% test zscore_within(model, column_name, at_most=3, by=[]) %}
select * from {{ model }}
window own_group as ({% if by %}partition by {{ by | join(', ') }}{% endif %})
qualify abs(zscore({{ column_name }}) over own_group) > {{ at_most }}
    or bool_and(coalesce(isnan({{ column_name }}::double), true)) over own_group
{% endtest %}
