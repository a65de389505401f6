"""Optimal cutpoints and optimal quantiles."""
