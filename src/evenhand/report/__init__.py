"""Tables, charts and pages for the terminal, Markdown and HTML. It knows no workflow."""
