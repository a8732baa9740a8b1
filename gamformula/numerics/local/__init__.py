"""Local polynomials in kernel windows."""
