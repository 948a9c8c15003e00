{# Fails for each row more than `limit` standard deviations from its group's mean. #}
{% test zscore_within(model, column_name, limit=3, by=[]) %}
select * from {{ model }}
qualify abs(zscore({{ column_name }}) over ({% if by %}partition by {{ by | join(', ') }}{% endif %})) > {{ limit }}
{% endtest %}
