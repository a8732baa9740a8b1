"""Density estimates, and the classifiers that are built on them."""
