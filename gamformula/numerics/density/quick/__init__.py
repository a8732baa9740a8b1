"""Faster routes to the kernel sums that ``pairs`` defines."""
