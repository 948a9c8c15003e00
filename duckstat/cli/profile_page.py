"""The profile as one HTML page, with inline SVG and no scripts. Every piece of the user's text is escaped."""

from html import escape
from typing import Any

import duckdb

from duckstat.bins import RANGE_OF_X, Bins
from duckstat.cli.findings import findings
from duckstat.cli.page import page
from duckstat.display.cells import cell
from duckstat.sqltext import finite, quote_name

Column = dict[str, Any]  # a row of `profile`
_BINS = 30
_TOP_VALUES = 6
_MOST_CORRELATED = 25


def _text(value: Any) -> str:
    return "–" if value is None else escape(cell(value))


def _share(count: int, total: int) -> str:
    share = count / (total or 1)
    return f"{count:,} ({'&lt;0.1%' if 0 < share < 0.001 else f'{share:.1%}'})" if count else "0"


def _bar(kind: str, left: float, width: float, share: float, title: str) -> str:
    height = max(78 * share, 1.5)
    place = f'x="{left + 0.5:.1f}" y="{80 - height:.1f}" width="{width - 1:.1f}" height="{height:.1f}"'
    return f'<rect class="{kind}" {place}><title>{title}</title></rect>'


def _histogram(con: duckdb.DuckDBPyConnection, source: str, column: Column) -> str:
    """Values outside the IQR fences stand out."""
    name = column["column_name"]
    values = f"(SELECT {finite(name)} AS x FROM {source}) WHERE x IS NOT NULL"
    [(low, high, is_whole)] = con.execute(f"SELECT {RANGE_OF_X} FROM {values}").fetchall()
    if low is None or high - low > 1e308:
        return ""
    bins = Bins.covering(low, high, is_whole, _BINS)
    is_outlier = f"iqr_outlier_apply(x, (SELECT iqr_fence({quote_name(name)}) FROM {source}))"
    counts = con.execute(
        f"SELECT {bins.number_of_x}, count(*), count(*) FILTER ({is_outlier}) FROM {values} GROUP BY 1"
    ).fetchall()
    tallest = max(count for _, count, _ in counts)
    step = 300 / bins.count
    bars = []
    for number, count, outliers in counts:
        least, greatest = map(_text, bins.values_in(number))
        title = f"{least} to {greatest}: {count:,}"
        bars.append(_bar("bar", number * step, step, count / tallest, title))
        if outliers:
            bars.append(_bar("outlier", number * step, step, outliers / tallest, title))
    ends = f'<text y="94">{_text(low)}</text><text x="300" y="94" text-anchor="end">{_text(high)}</text>'
    return f'<svg viewBox="0 0 300 98" role="img" aria-label="Histogram">{"".join(bars)}{ends}</svg>'


def _meter(share: float, kind: str = "bar") -> str:
    return f'<div class="meter"><div class="{kind}" style="width: {share:.2%}"></div></div>'


def _top_values(con: duckdb.DuckDBPyConnection, source: str, column: Column) -> str:
    value = f"{quote_name(column['column_name'])}::VARCHAR"
    top = con.execute(
        f"SELECT {value}, count(*) FROM {source} WHERE {value} IS NOT NULL "
        f"GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_TOP_VALUES}"
    ).fetchall()
    rows = (
        f"<tr><th>{_text(value[:80])}</th><td>{_meter(count / top[0][1])}</td><td>{count:,}</td></tr>"
        for value, count in top
    )
    return f'<table class="top">{"".join(rows)}</table>'


def _is_measured(column: Column) -> bool:
    return column["min"] is not None and column["column_type"] != "BOOLEAN"


def _card(con: duckdb.DuckDBPyConnection, source: str, column: Column) -> str:
    facts = {
        "distinct": f"{column['n_distinct']:,}",
        "missing": _share(column["n_missing"], column["n"] + column["n_missing"]),
    }
    if _is_measured(column):
        facts |= {name: _text(column[name]) for name in ("mean", "sd", "median", "iqr", "skewness")}
        facts["outliers"] = _share(column["n_outliers"], column["n"])
    if column["earliest"]:
        facts |= {name: _text(column[name]) for name in ("earliest", "latest")}
    chart = (_histogram if _is_measured(column) else _top_values)(con, source, column)
    listed = "".join(f"<dt>{name}</dt><dd>{value}</dd>" for name, value in facts.items())
    title = f"<h3>{_text(column['column_name'])} <small>{_text(column['column_type'][:48])}</small></h3>"
    return f"<article>{title}{chart}<dl>{listed}</dl></article>"


def _counts(columns: list[Column], field: str, rows: int, otherwise: str) -> str:
    listed = [
        f"<tr><th>{_text(column['column_name'])}</th><td>{_meter(column[field] / rows, 'outlier')}</td>"
        f"<td>{_share(column[field], column['n'] if field == 'n_outliers' else rows)}</td></tr>"
        for column in sorted(columns, key=lambda column: -(column[field] or 0))
        if column[field]
    ]
    return f'<table class="top">{"".join(listed)}</table>' if listed else f"<p>{otherwise}</p>"


def _heat_cell(r: float | None) -> str:
    if r is None:
        return "<td>–</td>"
    color = f"rgba({'33, 102, 172' if r > 0 else '178, 24, 43'}, {abs(r):.2f})"
    return f'<td style="background: {color}{"; color: white" if abs(r) > 0.6 else ""}">{round(r, 2) + 0:.2f}</td>'


def _heat_map(con: duckdb.DuckDBPyConnection, source: str, columns: list[Column]) -> str:
    varied = [column for column in columns if column["min"] != column["max"]]
    shown = varied[:_MOST_CORRELATED]
    if len(shown) < 2:
        return "<p>There are fewer than two numeric columns that vary.</p>"
    fields = ", ".join(f"c{number} := {finite(column['column_name'])}" for number, column in enumerate(shown))
    [(pairs,)] = con.execute(f"SELECT corr_matrix(struct_pack({fields})) FROM {source}").fetchall()
    names = [_text(column["column_name"]) for column in shown]
    cells = iter(pairs or [{}] * len(shown) ** 2)
    head = "".join(f"<th><span>{name}</span></th>" for name in names)
    body = "".join(
        f"<tr><th>{name}</th>{''.join(_heat_cell(next(cells).get('estimate')) for _ in names)}</tr>" for name in names
    )
    cut = f" Only the first {len(shown)} of {len(varied)} are shown." if len(varied) > len(shown) else ""
    table = f'<table class="heat"><thead><tr><th></th>{head}</tr></thead><tbody>{body}</tbody></table>'
    return f'<p>Pearson\'s r, over the rows that have both columns.{cut}</p><div class="scroll">{table}</div>'


def _as_profiled(column: Column) -> str:
    name = quote_name(column["column_name"])
    if not column["column_type"].startswith(("VARCHAR (numbers", "VARIANT (numbers")):
        return name
    return f"try_to_number({name}::VARCHAR, '{',' if 'comma' in column['column_type'] else '.'}') AS {name}"


def profile_page(con: duckdb.DuckDBPyConnection, source: str, profile: str, title: str) -> str:
    """The report on the table `source`, whose `profile` is in another."""
    columns = con.table(profile).to_dicts()
    source = f"(SELECT {', '.join(map(_as_profiled, columns))} FROM {source})"
    rows = columns[0]["n"] + columns[0]["n_missing"]
    found = "".join(f"<li>{escape(each)}</li>" for each in findings(con, source, columns))
    body = f"""<h1>{_text(title)}</h1>
<p>{rows:,} rows, {len(columns):,} columns</p>
<h2>Findings</h2>
{f"<ul>{found}</ul>" if found else "<p>Nothing stands out.</p>"}
<h2>Columns</h2>
<p>Orange marks values outside the fences, 1.5 interquartile ranges beyond the quartiles.</p>
<div class="cards">{"".join(_card(con, source, column) for column in columns)}</div>
<div class="pair">
<section><h2>Missing values</h2>{_counts(columns, "n_missing", rows, "No value is missing.")}</section>
<section><h2>Outliers</h2>{_counts(columns, "n_outliers", rows, "No value is outside the fences.")}</section>
</div>
<h2>Correlations</h2>
{_heat_map(con, source, columns)}
"""
    return page(f"Profile of {cell(title)}", body)
