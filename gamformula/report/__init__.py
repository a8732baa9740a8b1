"""Tables and plots, drawn from plain results."""
