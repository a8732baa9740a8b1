"""Faster routes to local fits, each of which checks its own error."""
