"""Likelihoods, their maxima and their tests, on validated arrays."""
