{# Fails for each group in which the arms in the column are too far from their planned `shares`, or that has no values.
   The model needs one row for each randomised unit. #}
{% test sample_ratio(model, column_name, shares, alpha=0.001, by=[]) %}
select {% for key in by %}{{ key }}, {% endfor %}chi2_gof({{ column_name }}::varchar, map {
    {%- for arm, share in shares.items() %}'{{ arm | string | replace("'", "''") }}': {{ share | float }}, {% endfor -%}
}).p_value as sample_ratio_p_value
from {{ model }}
group by all
having sample_ratio_p_value < {{ alpha }} or count({{ column_name }}) = 0
{% endtest %}
