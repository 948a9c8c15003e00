"""Text

Words as numbers.
"""

from duckstat.declare import Number, rowwise
from duckstat.functions.prepare.splitting import ColumnName


@rowwise(Number("one"), ColumnName("id_column"), ColumnName("text_column"))
def duckstat_term_matrix(one: float) -> float:
    """Its first argument, once the others are known to be columns."""
    return one
