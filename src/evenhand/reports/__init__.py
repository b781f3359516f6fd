"""Terminal, Markdown and HTML views of results."""
