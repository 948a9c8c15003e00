"""Values as text for people."""

import re
from typing import Any

_LONGEST = 20_000  # characters in a cell


def printable(text: str) -> str:
    """With escapes in place of control characters, which a terminal would act on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: ascii(found[0])[1:-1], text)


def cell(value: Any) -> str:
    """A float has six significant digits, or all of its whole part."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value + 0:.6g}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(cell, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{cell(key)}: {cell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, bytes):
        return f"<{len(value):,} bytes>"
    return "NULL" if value is None else str(value).lower() if isinstance(value, bool) else printable(str(value))


def within_limit(text: str) -> str:
    if len(text) <= _LONGEST:
        return text
    return f"{text[:_LONGEST]}... and {len(text) - _LONGEST:,} more characters"
