{# Fails for each group in which the column's PSI, from the first value of `period` to the last, is too high,
   or that has no values. The column holds numbers or text, and its gaps count as a bin. #}
{% test max_drift(model, column_name, period, at_most=0.25, by=[]) %}
select {% for key in by %}{{ key }}, {% endfor %}psi({{ column_name }}, {{ period }}) as measured_drift
from {{ model }}
where {{ period }} in ((select min({{ period }}) from {{ model }}), (select max({{ period }}) from {{ model }}))
group by all
having measured_drift > {{ at_most }} or bool_and(coalesce({{ column_name }}::varchar in ('nan', '-nan'), true))
{% endtest %}
