"""The generalized additive model: fitting it, and all that a fit can tell."""
