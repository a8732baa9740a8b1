"""The smoothing spline of one predictor on its own, with its search for smoothness."""
