{# Fails for each column of a model, in each group, whose PSI from the first value of `period` to the last is too high
   and beyond chance. `exclude` names the columns that are bound to move, such as ids and dates. #}
{% test no_drift(model, period, at_most=0.25, alpha=0.01, exclude=[], by=[]) %}
select * from (
    select {% for key in by %}{{ key }}, {% endfor %}unnest(
        drift(struct_pack(*columns(* exclude ({{ ([period] + by + exclude) | unique | join(', ') }}))), {{ period }}),
        recursive := true
    )
    from {{ model }}
    where {{ period }} in ((select min({{ period }}) from {{ model }}), (select max({{ period }}) from {{ model }}))
    {% if by %}group by {{ by | join(', ') }}{% endif %}
)
where psi > {{ at_most }} and p_adjusted < {{ alpha }}
{% endtest %}
