"""Kernels for the likelihood of censored titers."""
