{# Fails for each row outside its group's IQR fences, or in a group without values. #}
{% test no_iqr_outliers(model, column_name, k=1.5, by=[]) %}
select * from {{ model }}
window own_group as ({% if by %}partition by {{ by | join(', ') }}{% endif %})
qualify iqr_outlier({{ column_name }}, k := {{ k }}) over own_group
    or bool_and(coalesce(isnan({{ column_name }}::double), true)) over own_group
{% endtest %}
