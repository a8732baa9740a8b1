"""From text to parsed terms, and from a table to clean columns."""
