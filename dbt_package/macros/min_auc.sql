{# Fails for each group in which the column, as a score for `actual`, has too low an AUC, or has no values.
   A group with one class has no AUC, and passes. #}
{% test min_auc(model, column_name, actual, at_least, by=[]) %}
select {% for key in by %}{{ key }}, {% endfor %}auc({{ actual }}, {{ column_name }}) as measured_auc
from {{ model }}
group by all
having measured_auc < {{ at_least }} or bool_and(coalesce(isnan({{ column_name }}::double), true))
{% endtest %}
