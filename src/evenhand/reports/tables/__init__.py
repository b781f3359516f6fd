"""Results as Sheets, so that every medium shows the same words and figures."""
