"""A result as HTML tables, for a notebook. Every piece of the user's text is escaped."""

from functools import partial
from html import escape

from duckstat.display.blocks import Block, Model, Table

_WIDEST_ROW = 8  # columns. A single row with more is turned on its side.


def _cell(tag: str, text: str, is_number: bool) -> str:
    return (
        f'<{tag} style="text-align: {"right" if is_number else "left"}; white-space: pre-wrap">{escape(text)}</{tag}>'
    )


def _table(table: Table) -> str:
    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    if len(table.rows) == 1 and len(table.names) > _WIDEST_ROW:
        fields = zip(table.names, table.rows[0], table.are_numbers, strict=True)
        rows = (_cell("th", name, False) + _cell("td", text, is_number) for name, text, is_number in fields)
        head = ""
    else:
        rows = ("".join(map(partial(_cell, "td"), row, table.are_numbers)) for row in table.rows)
        head = f"<thead><tr>{''.join(map(partial(_cell, 'th'), table.names, table.are_numbers))}</tr></thead>"
    return f"<table>{caption}{head}<tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"


def _model(model: Model) -> str:
    title, *about = map(escape, model.parts["heading"])
    pieces = [f"<p><strong>{title}</strong><br>{'<br>'.join(about)}</p>"]
    pieces += map(_table, model.tables)
    pieces += [f"<p>{escape(note)}</p>" for note in model.parts["notes"]]
    if lines := "\n".join(model.parts["lines"]):
        pieces.append(f"<pre>{escape(lines)}</pre>")
    return "".join(pieces)


def as_html(blocks: list[Block]) -> str:
    def html(block: Block) -> str:
        if isinstance(block, Table):
            return _table(block)
        return _model(block) if isinstance(block, Model) else f"<pre>{escape(block.text)}</pre>"

    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(html, blocks))}</div>'  # so that $ stays a sign
