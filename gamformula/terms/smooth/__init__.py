"""Terms that have a smoother or a penalty."""
