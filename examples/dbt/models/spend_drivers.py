def model(dbt, session):
    """A regression of spend for each country, as a table of coefficients."""
    fits = dbt.ref("clean_visits").aggregate("country, ols(spend, struct_pack(earlier_spend, arm)) AS fit", "country")
    return fits.project("country, unnest(fit.coefficients, recursive := true)")
