"""Results as people read them: in a terminal, in Markdown or in a notebook."""
