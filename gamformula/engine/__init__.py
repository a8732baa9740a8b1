"""Families, backfitting, local scoring and the choice of smoothness."""
