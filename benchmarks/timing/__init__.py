"""The jobs, the data and the clock of speed.py."""
