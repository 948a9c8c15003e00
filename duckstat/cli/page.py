"""The frame of an HTML page that has no scripts and loads nothing."""

from html import escape
from pathlib import Path


def page(title: str, body: str) -> str:
    """The title is text, and the body is HTML."""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{Path(__file__).with_name("page.css").read_text("utf-8")}</style>
{body}
</html>
"""
