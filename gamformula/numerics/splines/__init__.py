"""Spline bases, and the smoothing spline as a smoother."""
