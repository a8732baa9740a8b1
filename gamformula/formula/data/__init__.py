"""From a table of any kind to clean columns."""
