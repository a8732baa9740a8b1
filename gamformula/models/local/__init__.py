"""Local regression, local likelihood and conditioning plots."""
