"""Choosing among models: cross-validation, tuning and stepwise search."""
