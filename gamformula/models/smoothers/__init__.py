"""Loess and the smoothing spline as models of their own."""
