"""Numbers stored as text

For a column that a reader took for text, because of how people typed it.
"""

import numpy as np
import pyarrow as pa

from duckstat.declare import DOUBLE, WrongCall, scalar, spell
from duckstat.declare.parameters import TypedNumber
from duckstat.declare.vocabulary import DECIMAL_MARK
from duckstat.numerics.typed_numbers import read_numbers

TEXT = TypedNumber("text", doc="Text to read. A number stays as it is.")


def _refusal(text: pa.Array, decimal: str) -> WrongCall:
    other_mark = "," if decimal == "." else "."
    mend = "For NULL in its place, use try_to_number."
    if not read_numbers(text, other_mark).is_other[0]:
        mend = f"If its decimal mark is {spell(other_mark)}, pass decimal := {spell(other_mark)}. {mend}"
    return WrongCall(f"{spell(text[0])} is not a number. {mend}")


@scalar(TEXT.but(refuses_other_text=True), DECIMAL_MARK, returns=DOUBLE)
def to_number(_: np.ndarray, text: pa.Array, decimal: str) -> np.ndarray:
    """A number as people type it. Any other text is an error that shows it.

    It may have a currency sign, groups of digits, or brackets for a minus. A percentage is divided by 100. Blank text
    is NULL, and so are `NA`, `N/A`, `#N/A`, `NaN`, `null`, `None`, `?`, a dash and a dot, in any letter case.

    Example:
        SELECT text, to_number(text) FROM (VALUES ('$1,234.50'), ('45%'), ('(7)'), ('N/A')) t(text)
    """
    read = read_numbers(text, decimal)
    if read.is_other.any():
        raise _refusal(text.slice(read.is_other.argmax(), 1), decimal)
    return read.values


@scalar(TEXT, DECIMAL_MARK, returns=DOUBLE)
def try_to_number(_: np.ndarray, text: pa.Array, decimal: str) -> np.ndarray:
    """As `to_number`, but NULL for text that is not a number.

    Example:
        SELECT text, try_to_number(text, decimal := ',') FROM (VALUES ('1.234,5 €'), ('unknown')) t(text)
    """
    return read_numbers(text, decimal).values
