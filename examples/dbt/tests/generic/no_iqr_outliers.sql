{# Fails for each row outside its group's IQR fences. #}
{% test no_iqr_outliers(model, column_name, k=1.5, by=[]) %}
select * from {{ model }}
qualify iqr_outlier({{ column_name }}, k := {{ k }}) over ({% if by %}partition by {{ by | join(', ') }}{% endif %})
{% endtest %}
