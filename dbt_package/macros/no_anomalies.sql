{# Fails for each group whose series has an anomaly, or no values. `since` is SQL for a time. #}
{% test no_anomalies(model, column_name, time, threshold=5, holidays=none, since=none, by=[]) %}
select * from (
    select
        {% for column in by %}{{ column }}, {% endfor %}
        anomalies(
            {{ column_name }}, {{ time }}, threshold := {{ threshold }}
            {% if holidays %}, holidays := '{{ holidays | replace("'", "''") }}'{% endif %}
            {% if since %}, since := {{ since }}{% endif %}
        ) as found,
        bool_and(coalesce(isnan({{ column_name }}::double), true)) as is_empty
    from {{ model }}
    {% if by %}group by {{ by | join(', ') }}{% endif %}
)
where len(found) > 0 or is_empty
{% endtest %}
