"""Helpers for the parts that speak only SQL: the command line, the plots and clusters."""

import re
from typing import Any

from duckstat.engine.api.sqltypes import quote_name, quote_path, quote_text, without_globs

__all__ = ["finite", "is_number", "quote_name", "quote_path", "quote_text", "without_globs"]


def is_number(type: Any) -> bool:
    """Of a relation's column type."""
    return bool(re.fullmatch(r"u?(tiny|small|big|huge)int|u?integer|float|double|decimal|bignum", type.id))


def finite(name: str) -> str:
    """A column as DOUBLE, with NULL for what cannot be drawn."""
    return f"if(isfinite({quote_name(name)}::DOUBLE), {quote_name(name)}::DOUBLE, NULL)"
