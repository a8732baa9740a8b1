"""Distributions that have several linear predictors."""
