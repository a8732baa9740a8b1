"""Local likelihood: ``newton`` defines the fit, and ``quick`` holds faster routes to it."""
