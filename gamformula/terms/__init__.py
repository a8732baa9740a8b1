"""One module per kind of term; each builds design columns or a smoother."""
