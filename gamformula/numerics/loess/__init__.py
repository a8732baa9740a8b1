"""Loess: local polynomials at the vertices of a tree, and their interpolation."""
