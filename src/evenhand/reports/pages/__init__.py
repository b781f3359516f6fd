"""HTML pages. Each is a list of sections, and each section is built by one small function."""
