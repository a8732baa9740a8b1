"""Terms that are a fixed set of columns."""
