"""Faster routes to the sums that local polynomials need."""
