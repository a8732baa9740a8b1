"""Backfitting, iteratively reweighted least squares, and the choice of smoothness."""
