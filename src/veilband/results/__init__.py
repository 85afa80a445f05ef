"""Estimates as people use them: rows, data frames, charts and reports."""
