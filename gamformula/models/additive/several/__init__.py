"""Models of several linear predictors: dispersion, extra zeros and classes."""
