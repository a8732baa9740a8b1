"""Kernel density estimates, their bandwidths, and Gaussian mixtures."""
