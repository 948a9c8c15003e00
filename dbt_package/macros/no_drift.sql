{# Compares the first and last `period`. A column fails if its PSI is above `at_most` and its adjusted p-value is below
   `alpha`. With `by`, each group is checked by itself. A group or model that lacks one of the periods is not checked.
   `exclude` names the columns that are bound to move, such as ids and dates. #}
{% test no_drift(model, period, at_most=0.25, alpha=0.01, exclude=[], by=[]) %}
select * from (
    select {% for key in by %}{{ key }}, {% endfor %}unnest(
        drift(struct_pack(*columns(* exclude ({{ ([period] + by + exclude) | unique | join(', ') }}))), {{ period }})
    ) as measured_drift
    from {{ model }}
    where {{ period }} in ((select min({{ period }}) from {{ model }}), (select max({{ period }}) from {{ model }}))
    {% if by %}group by {{ by | join(', ') }}{% endif %}
)
where measured_drift.psi > {{ at_most }} and measured_drift.p_adjusted < {{ alpha }}
{% endtest %}
