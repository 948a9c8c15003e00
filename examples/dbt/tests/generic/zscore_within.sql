{# Fails for each row more than `at_most` standard deviations from its group's mean. #}
{% test zscore_within(model, column_name, at_most=3, by=[]) %}
select * from {{ model }}
qualify abs(zscore({{ column_name }}) over ({% if by %}partition by {{ by | join(', ') }}{% endif %})) > {{ at_most }}
{% endtest %}
