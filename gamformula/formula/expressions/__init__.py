"""Evaluating the expressions of a formula on a table."""
